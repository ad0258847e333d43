import os
import shutil
from pathlib import Path

import pytest

from ecluse.sandbox.mounts.staging import Stages


@pytest.fixture(params=["same file system", "another file system"])
def stages(request, scene, monkeypatch):
    if request.param != "same file system":
        monkeypatch.setattr(os, "link", lambda *_, **__: open(scene.root / "absent"))  # noqa: SIM115
    return Stages(str(scene.root / "session"))


def test_only_the_granted_entries_are_seen_and_carried_over(scene, stages):
    scene.write("outside/neighbour", "theirs")
    edited, deleted = scene.write("outside/edited", "old"), scene.write("outside/deleted")
    for path in (edited, deleted, scene.outside / "made"):
        stage = Path(stages.add(str(path)))
    assert sorted(os.listdir(stage)) == ["deleted", "edited"]
    (stage / "draft").write_text("new")
    (stage / "draft").rename(stage / "edited")
    (stage / "deleted").unlink()
    (stage / "made/deep").mkdir(parents=True)
    (stage / "neighbour").write_text("mine")

    assert stages.carry_over() == []
    assert sorted(os.listdir(scene.outside)) == ["edited", "made", "neighbour"]
    assert (edited.read_text(), (scene.outside / "neighbour").read_text()) == ("new", "theirs")
    assert (scene.outside / "made/deep").is_dir()
    assert not stage.exists()


def test_a_write_in_place_arrives(scene, stages):
    path = scene.write("outside/a", "old")
    Path(stages.add(str(path)), "a").write_text("newer")
    assert stages.carry_over() == []
    assert (os.listdir(scene.outside), path.read_text()) == (["a"], "newer")


def test_an_untouched_entry_keeps_what_was_saved_meanwhile(scene, stages):
    path = scene.write("outside/a", "old")
    stages.add(str(path))
    scene.write("outside/b", "saved").rename(path)
    assert stages.carry_over() == []
    assert path.read_text() == "saved"


def test_deleting_a_tree_spares_a_file_added_meanwhile(scene, stages):
    scene.write("outside/tree/old")
    shutil.rmtree(Path(stages.add(str(scene.outside / "tree")), "tree"))
    scene.write("outside/tree/added")
    [failure] = stages.carry_over()
    assert "not empty" in failure.message
    assert os.listdir(scene.outside / "tree") == ["added"]


def test_a_link_that_became_a_folder_is_replaced_and_not_followed(scene, stages):
    (scene.outside / "link").symlink_to(scene.home)
    link = Path(stages.add(str(scene.outside / "link")), "link")
    link.unlink()
    (link / "inner").mkdir(parents=True)
    assert stages.carry_over() == []
    assert (os.listdir(scene.home), os.listdir(scene.outside / "link")) == ([], ["inner"])
