import os
import random
import shutil
from contextlib import closing, suppress

import pytest

from ecluse.sandbox.inside.inotify import Inotify
from ecluse.workspace.index import Index
from ecluse_classifiers.places import Places

PLACES = Places("/home/someone")
NAMES = ["a", "b", ".env", ".claude", "settings.json", ".vscode", "target", ".git", "x.pem"]


def change(root, chance):
    folders = [folder for folder, _, _ in os.walk(root)]
    first, second = (os.path.join(chance.choice(folders), chance.choice(NAMES)) for _ in range(2))
    actions = [os.mkdir, os.mkdir, os.mknod, os.unlink, shutil.rmtree]
    actions += [lambda path: os.rename(path, second), lambda path: os.symlink("nowhere", path)]
    with suppress(OSError):
        chance.choice(actions)(first)


def found(index):
    secrets, protected = index.update()
    return sorted(secrets), protected


def refuse(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("broken", ["", "", "", "watch", "__init__"])
def test_it_keeps_up_with_any_change(tmp_path, monkeypatch, request, broken):
    if broken:
        monkeypatch.setattr(Inotify, broken, refuse)
    root, chance = str(tmp_path), random.Random(request.node.name)
    with closing(Index(root, PLACES, ())) as index:
        for _ in range(100):
            for _ in range(chance.randrange(8)):
                change(root, chance)
            assert found(index) == found(Index(root, PLACES, (), budget=1e9))
        assert all(found(index))


def test_ordinary_edits_cost_no_new_look(tmp_path):
    with closing(Index(str(tmp_path), PLACES, ())) as index:
        index.update()
        (tmp_path / "main.py").touch()
        assert not index.is_stale()
        (tmp_path / ".env").touch()
        assert index.is_stale()


def test_a_tree_too_deep_to_name(tmp_path):
    folder = os.open(tmp_path, os.O_PATH)
    for _ in range(25):
        os.mkdir("x" * 200, dir_fd=folder)
        parent, folder = folder, os.open("x" * 200, os.O_PATH, dir_fd=folder)
        os.close(parent)
    os.close(folder)
    (tmp_path / ".env").touch()
    with closing(Index(str(tmp_path), PLACES, ())) as index:
        assert found(index) == ([str(tmp_path / ".env")], {})
