"""The folders of which no copy is kept."""

from ecluse.workspace.classes import Classes
from ecluse_classifiers.places import Places


class Rebuildable:
    def __init__(self, places: Places, state_folder: str) -> None:
        self._places = places
        self._state_folder = state_folder

    def might_be(self, folder: str) -> bool:
        """By its name alone."""
        return folder.rpartition("/")[2] in self._places.rebuildable or folder == self._state_folder

    def among(self, folders: set[str]) -> set[str]:
        """Those of the folders that are rebuildable."""
        classes = Classes("/", self._places, ())
        return {
            path for path in folders if path == self._state_folder or classes.is_rebuildable(path)
        }
