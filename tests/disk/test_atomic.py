import os
import stat

import pytest

from ecluse.disk.atomic import is_draft, replacing, write_atomically


def test_mode_owner_and_attributes_are_kept(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"old")
    owner = 12345 if os.getuid() == 0 else os.getuid()
    os.chown(path, owner, -1)
    path.chmod(0o751)
    os.setxattr(path, "user.note", b"kept")
    write_atomically(str(path), b"new")
    assert path.read_bytes() == b"new"
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o751, owner)
    assert os.getxattr(path, "user.note") == b"kept"


def test_a_new_file_has_the_usual_mode_unless_one_is_given(tmp_path):
    (tmp_path / "usual").touch()
    write_atomically(str(tmp_path / "a"), b"")
    write_atomically(str(tmp_path / "b"), b"", mode=0o600)
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "usual").stat().st_mode
    assert stat.S_IMODE((tmp_path / "b").stat().st_mode) == 0o600


def test_a_kill_at_any_moment_of_writing_would_leave_nothing(tmp_path):
    with replacing(str(tmp_path / "f")) as file:
        file.write(b"half")
        file.flush()
        assert os.listdir(tmp_path) == []
    assert os.listdir(tmp_path) == ["f"]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")  # as where a draft must have a name
    (tmp_path / "f").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), replacing(str(tmp_path / "f")) as file:
        file.write(b"half")
        assert sorted(map(is_draft, os.listdir(tmp_path))) == [False, True]
        raise ZeroDivisionError
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("f", b"old")]


def test_a_link_is_replaced_not_followed(tmp_path):
    (tmp_path / "target").write_bytes(b"old")
    (tmp_path / "link").symlink_to("target")
    write_atomically(str(tmp_path / "link"), b"new")
    assert (tmp_path / "target").read_bytes() == b"old"
