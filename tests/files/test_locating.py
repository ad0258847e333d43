import pytest

from ecluse.files import Delete, ListFolder, Move, Patch, Read, Search, Write, describe, locate


@pytest.mark.parametrize(
    ("request_", "summary", "accesses"),
    [
        (Read("d/f"), "Read d/f", ["read d/f one"]),
        (ListFolder("d/"), "List d", ["list d one"]),
        (ListFolder("d", recursive=True), "List d", ["list d some"]),
        (Search("x", "d"), "Search d for x", ["read d some"]),
        (Search("x", "d/f"), "Search d/f for x", ["read d/f one"]),
        (Write("new", ""), "Write new", ["write new one"]),
        (Write("link", ""), "Write d/f", ["write link one", "write d/f one"]),
        (Patch("d/f"), "Edit d/f", ["read d/f one", "write d/f one"]),
        (Move("d", "e"), "Move d to e", ["read d all", "delete d all", "write e all"]),
        (Delete("link"), "Delete link", ["delete link one"]),
        (Delete("d", recursive=True), "Delete d and all that it holds", ["delete d all"]),
    ],
)
def test_accesses_and_summaries(root, make, request_, summary, accesses):
    make({"d/f": ""})
    (root / "link").symlink_to("d/f")
    located = locate(request_, str(root), "/home/nobody")
    assert [" ".join(each).replace(f"{root}/", "") for each in located.accesses] == accesses
    assert describe(located.request, str(root)) == summary


def test_paths_resolve_as_the_kernel_would(root, make, located):
    make({"a/b/f": ""})
    (root / "link").symlink_to("a/b")
    assert located(Read("link/../f")).path == f"{root}/a/f"
    assert located(Delete("link/f")).path == f"{root}/a/b/f"
    assert located(Delete("link/..")).path == f"{root}/a"
    assert located(Read("~/f")).path == f"{root.parent}/f"


def test_a_relocated_path_is_judged_by_its_name(root):
    located = locate(Write("/tmp/absent/f", ""), str(root), "/", lambda path: f"/scratch{path}")
    assert located.request.path == "/scratch/tmp/absent/f"
    assert [path for _, path, _ in located.accesses] == ["/tmp/absent/f"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [("", "empty"), ("a\0", "NUL"), ("a/" * 3000, "longer"), ("a/", "slash"), ("loop", "links")],
)
def test_bad_paths(root, located, fails, path, cause):
    (root / "loop").symlink_to("loop")
    with fails("invalid", cause):
        located(Write(path, ""))
