"""Where the trees that a request copies or moves come from."""

from collections.abc import Iterable, Iterator
from itertools import chain
from os.path import basename

from ecluse.policy.rules.index import ancestors
from ecluse_classifiers.analysis import Access, Extent, PathEffect


def tree_transfers(effects: Iterable[PathEffect]) -> Iterator[tuple[str | None, PathEffect]]:
    """Pairs of a source folder and a folder that may be filled from it.

    The source is None if the command changes it first, so that the disk does not tell its files.
    """
    written: set[str] = set()
    holders: set[str] = set()
    sources: dict[int, dict[str, list[str | None]]] = {}  # by invocation, then by name
    for effect in effects:
        path, is_tree = effect.path, effect.extent is not Extent.ONE
        if effect.access is Access.WRITE:
            if is_tree and (named := sources.get(effect.invocation)):
                candidates = named.get(basename(path)) or chain(*named.values())
                yield from ((source, effect) for source in candidates)
            written.add(path)
            holders.update(ancestors(path))
        elif is_tree and effect.access in (Access.READ, Access.DELETE):
            is_changed = path in holders or not written.isdisjoint([path, *ancestors(path)])
            named = sources.setdefault(effect.invocation, {})
            named.setdefault(basename(path), []).append(None if is_changed else path)
