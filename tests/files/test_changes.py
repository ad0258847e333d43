import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from ecluse.files import Delete, Move, Patch, Replacement, Write, apply, literal_diffs
from ecluse_classifiers.analysis import LiteralWrite


def tree(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def test_preparing_changes_nothing(root, make, prepare):
    make({"f": "old\n"})
    change = prepare(Write("f", "PASSWORD=hunter2\n"))
    assert change.diffs[0].text == "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+PASSWORD=•••••••\n"
    assert prepare(Delete("f")).diffs[0].removed == 1
    prepare(Write("new/f", ""))
    assert os.listdir(root) == ["f"]
    apply(change)
    assert tree(root) == {"f": "PASSWORD=hunter2\n"}


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (Write("x/y/z", "3"), {"a": "1", "d/b": "2", "x/y/z": "3"}),
        (Move("a", "x/a"), {"x/a": "1", "d/b": "2"}),
        (Move("a", "d/b", overwrite=True), {"d/b": "1"}),
        (Move("d", "e"), {"a": "1", "e/b": "2"}),
        (Delete("a"), {"d/b": "2"}),
        (Delete("d", recursive=True), {"a": "1"}),
    ],
)
def test_edits(root, make, edit, request_, expected):
    make({"a": "1", "d/b": "2"})
    edit(request_)
    assert tree(root) == expected


@pytest.mark.parametrize(
    ("request_", "problem"),
    [
        (Write("d", ""), "invalid"),
        (Write("a/b", ""), "invalid"),
        (Write("pipe", ""), "invalid"),
        (Move("absent", "x"), "not-found"),
        (Move("a", "d/b"), "exists"),
        (Move("a", "d", overwrite=True), "exists"),
        (Move("d", "d/e"), "invalid"),
        (Delete("d"), "invalid"),
        (Delete("absent"), "not-found"),
    ],
)
def test_nobody_is_asked_about_what_cannot_work(root, make, prepare, fails, request_, problem):
    make({"a": "1", "d/b": "2"})
    os.mkfifo(root / "pipe")
    with fails(problem, request_.path):
        prepare(request_)


def test_a_write_keeps_the_mode_and_goes_through_a_link_that_was_checked(root, make, edit):
    make({"script": "old"})
    (root / "script").chmod(0o750)
    (root / "link").symlink_to("script")
    edit(Write("link", "new"))
    assert tree(root) == {"script": "new", "link": "new"}
    assert stat.S_IMODE((root / "script").stat().st_mode) == 0o750


def test_a_read_only_file_is_as_closed_as_to_the_shell(root, make, edit, fails):
    make({"f": "old"})
    (root / "f").chmod(0o444)
    if os.getuid() == 0:
        edit(Write("f", "new"))
    else:
        with fails("failed", "read-only"):
            edit(Write("f", "new"))
    assert tree(root) == {"f": "new" if os.getuid() == 0 else "old"}


def test_deleting_never_follows_links(root, make, edit):
    make({"../outside/f": "kept", "d/f": ""})
    (root / "link").symlink_to("../outside")
    (root / "d/link").symlink_to("../../outside")
    edit(Delete("link/", recursive=True))
    edit(Delete("d", recursive=True))
    assert tree(root.parent) == {"outside/f": "kept"}


def test_a_move_between_file_systems(root, make, edit, monkeypatch):
    def rename(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "rename", rename)
    make({"a": "1"})
    (root / "a").chmod(0o700)
    edit(Move("a", "b"))
    assert (tree(root), stat.S_IMODE((root / "b").stat().st_mode)) == ({"b": "1"}, 0o700)


@pytest.mark.parametrize(
    ("request_", "touched"),
    [
        (Write("a", "x"), "a"),
        (Write("new", "x"), "new"),
        (Move("a", "new"), "new"),
        (Delete("a"), "a"),
        (Delete("d", recursive=True), "d/new"),
    ],
)
def test_a_change_made_meanwhile_is_not_lost(root, make, prepare, fails, request_, touched):
    make({"a": "1", "d/b": "2"})
    change = prepare(request_)
    make({touched: "9"})
    with fails("stale"):
        apply(change)
    assert tree(root)[touched] == "9"


@pytest.mark.parametrize("request_", [Write("d/f", "x"), Delete("d/f"), Move("a", "d/f", True)])
@pytest.mark.parametrize("swapped", ["d", "d/f"])
@pytest.mark.parametrize("at_the_last_moment", [False, True])
def test_a_link_swapped_in_redirects_nothing(
    root, make, prepare, monkeypatch, request_, swapped, at_the_last_moment
):
    make({"a": "x", "d/f": "same", "../outside/d/f": "same"})
    change = prepare(request_)
    (root / swapped).rename(root / "aside")
    (root / swapped).symlink_to(root.parent / "outside" / swapped)
    if at_the_last_moment:
        monkeypatch.setattr("ecluse.files.applying.fingerprint_of", lambda _: change.fingerprint)
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(apply, change).exception()
    assert tree(root.parent / "outside") == {"d/f": "same"}
    assert (at_the_last_moment and swapped == "d/f") or error.problem == "stale"


def test_of_two_changes_to_one_version_only_one_is_made(make, prepare):
    make({"f": "old"})
    changes = [prepare(Write("f", str(number))) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(apply, change) for change in changes]
    assert [future.exception() for future in futures].count(None) == 1


def test_a_secret_file_cannot_be_probed_without_approval(make, prepare, fails):
    make({".env": "PIN=1234"})
    change = prepare(Patch(".env", (Replacement("PIN=9", ""),)), confidential=True)
    assert "will fail" in change.diffs[0].text
    with fails("mismatch"):
        apply(change)


def test_literal_writes(root, make):
    make({"a": "1\n", "b": "1\n"})
    writes = [("a", "2\n", True), ("b", "2\n", True), ("b", "3\n", False), ("b", "4\n", True)]
    writes = [LiteralWrite(f"{root}/{name}", *rest) for name, *rest in writes]
    diffs = literal_diffs([*writes, LiteralWrite("/dev/null", "x", False)], str(root))
    assert [diff.text.split("@@\n")[1] for diff in diffs] == [" 1\n+2\n", "-1\n+3\n+4\n"]
