import os

import pytest

from ecluse.files import ListFolder, Read, list_folder, read, reading


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_text_in_any_encoding(make, located, encoding):
    make({"f": "café\r\n".encode(encoding)})
    assert read(located(Read("f"))).text == "café\r\n"


def test_a_range_of_lines(make, located):
    make({"f": "1\n2\f\n3\n4"})
    middle, end = (read(located(Read("f", first_line=n, max_lines=2))) for n in (2, 3))
    assert (middle.text, middle.more, end.text, end.more) == ("2\f\n3\n", True, "3\n4", False)


def test_a_binary_file(make, located):
    make({"f": b"\0\xff"})
    assert read(located(Read("f"))).data == b"\0\xff"


def test_what_is_not_a_file(root, located, fails):
    os.mkfifo(root / "pipe")
    for path, problem in [("pipe", "invalid"), (".", "invalid"), ("absent/f", "not-found")]:
        with fails(problem):
            read(located(Read(path)))


def test_size_limits(root, make, located, fails, monkeypatch):
    monkeypatch.setattr(reading, "MAX_RESULT_BYTES", 10)
    make({"f": "1234\n" * 3 + "a very long line", "huge": ""})
    os.truncate(root / "huge", 1 << 40)
    assert (read(located(Read("f"))).text, read(located(Read("f"))).more) == ("1234\n" * 2, True)
    with fails("too-large", "line 4"):
        read(located(Read("f", first_line=4)))
    with fails("too-large", "16 MiB"):
        read(located(Read("huge")))


def test_a_link_swapped_in_is_not_read(root, make, located, fails):
    make({"../outside": "private"})
    request = located(Read("f"))
    (root / "f").symlink_to("../outside")
    with fails("stale"):
        read(request)


@pytest.fixture
def listed(root, make, located):
    make(dict.fromkeys(["a.py", "src/b.py", "src/deep/c.ts", "private/d.py", ".git/config"], "x"))
    (root / "up").symlink_to("..")

    def listed(**fields):
        return list_folder(located(ListFolder(**fields)), lambda path: path == f"{root}/private")

    return listed


def test_listing_one_folder(listed):
    items = [(item.path, item.kind.value, item.size) for item in listed().items]
    assert items == [
        (".git", "folder", 0),
        ("a.py", "file", 1),
        ("src", "folder", 0),
        ("up", "link", 0),
    ]


@pytest.mark.parametrize(
    ("glob", "paths"),
    [
        ("", ".git a.py src src/b.py src/deep src/deep/c.ts up"),
        ("*.py", "a.py src/b.py"),
        ("**/*.{py,ts}", "a.py src/b.py src/deep/c.ts"),
        ("src/*.*", "src/b.py"),
        ("./src/**/*.ts", "src/deep/c.ts"),
    ],
)
def test_listing_a_tree_leaves_out_bans_links_and_git(listed, glob, paths):
    assert [item.path for item in listed(recursive=True, glob=glob).items] == paths.split()


def test_listing_limits(listed, make, fails):
    assert (listed(max_results=3).more, listed(max_results=4).more) == (True, False)
    make({"a" * 200: ""})
    assert listed(glob="*a" * 50 + "b").items == ()
    with fails("too-large", "alternatives"):
        listed(glob="{1..99999999}")
    with fails("invalid", "Not a directory"):
        listed(path="a.py")
