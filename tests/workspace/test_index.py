import os
import random
import shutil
from contextlib import suppress

import pytest

from ecluse.sandbox.inside.inotify import Inotify
from ecluse.workspace.index import Index
from ecluse_classifiers.blocking import WouldBlock, without_blocking

SOUGHT = [".env", ".claude", "settings.json", ".git", "*.pem"]
NAMES = ["a", "b", ".env", ".claude", "settings.json", "packages", ".git", "x.pem"]


def change(root, chance):
    folders = [folder for folder, _, _ in os.walk(root)]
    first, second = (os.path.join(chance.choice(folders), chance.choice(NAMES)) for _ in range(2))
    actions = [os.mkdir, os.mkdir, os.mknod, os.unlink, shutil.rmtree]
    actions += [lambda path: os.rename(path, second), lambda path: os.symlink("nowhere", path)]
    with suppress(OSError):
        chance.choice(actions)(first)


def found(index):
    index.refresh()
    return dict(index.found)


def refuse(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("broken", ["", "", "", "", "watch", "__init__"])
def test_it_keeps_up_with_any_change(tmp_path, monkeypatch, request, broken):
    if broken:
        monkeypatch.setattr(Inotify, broken, refuse)
    root, chance = str(tmp_path), random.Random(request.node.name)
    index, before, version = Index(root, SOUGHT, ["packages"], watched=True), {}, 0
    for _ in range(100):
        for _ in range(chance.randrange(8)):
            change(root, chance)
        assert found(index) == found(Index(root, SOUGHT, ["packages"]))
        assert index.found == before or index.version > version
        before, version = found(index), index.version
    assert before


def test_an_unchanged_tree_is_not_read_again(tmp_path):
    index = Index(str(tmp_path), SOUGHT, watched=True)
    index.refresh()
    without_blocking(index.refresh)
    (tmp_path / ".env").touch()
    with pytest.raises(WouldBlock):
        without_blocking(index.refresh)
    assert list(found(index)) == [str(tmp_path / ".env")]


def test_ordinary_edits_leave_its_version(tmp_path):
    index = Index(str(tmp_path), SOUGHT, watched=True)
    (tmp_path / ".env").touch()
    index.refresh()
    version = index.version
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.py").touch()
    index.refresh()
    assert index.version == version


def test_more_changes_than_the_kernel_remembers(tmp_path):
    index = Index(str(tmp_path), SOUGHT, watched=True)
    (tmp_path / "src").mkdir()
    index.refresh()
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for _ in range(min(int(limit.read()), 100_000) // 2 + 1):
            os.mknod(tmp_path / "a")
            os.unlink(tmp_path / "a")
    (tmp_path / "src/.env").touch()
    assert list(found(index)) == [str(tmp_path / "src/.env")]


def test_a_root_that_is_made_anew(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    index = Index(str(root), SOUGHT, watched=True)
    index.refresh()
    root.rmdir()
    root.mkdir()
    (root / ".env").touch()
    assert list(found(index)) == [str(root / ".env")]


def test_a_tree_too_deep_to_name(tmp_path):
    folder = os.open(tmp_path, os.O_PATH)
    for _ in range(25):
        os.mkdir("x" * 200, dir_fd=folder)
        parent, folder = folder, os.open("x" * 200, os.O_PATH, dir_fd=folder)
        os.close(parent)
    os.close(folder)
    (tmp_path / ".env").touch()
    assert list(found(Index(str(tmp_path), SOUGHT))) == [str(tmp_path / ".env")]
