"""The entries agree with the help of the programs that are installed here."""

import os
import shutil
import socket

import pytest

from ecluse_classifiers.programs import BUILT_IN
from ecluse_classifiers.programs.catalogue import COMPLETE
from tests.catalogue import comparison, tldr
from tests.catalogue.confinement import Confinement
from tests.catalogue.help_text import Arity, Help

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
S, V, O = Arity.SWITCH, Arity.VALUE, Arity.OPTIONAL  # noqa: E741


@needs_bubblewrap
def test_entries_that_can_run_unasked_agree_with_real_help():
    """`make check-catalogue` also compares all other entries, and reads manuals."""
    confinement = Confinement()
    names = [
        name
        for name in comparison.installed(confinement)
        if not (program := COMPLETE.find(name)[1]).behaviour.flags and program.options
    ]
    results = comparison.compare(confinement, {*names, "git", "curl", "ssh"})
    assert sum(result.options for result in results) > 3000
    found = [difference for result in results for difference in result.differences]
    assert [str(difference) for difference in found if difference.wrong] == []


@needs_bubblewrap
def test_a_program_that_ignores_the_request_can_do_no_harm(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"""
            echo user=$(id -u) capabilities=$(grep CapEff /proc/self/status | cut -f2)
            for folder in / /usr /etc {tmp_path}; do touch $folder/x && echo wrote $folder; done
            : >/dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo connected
            kill -0 {os.getpid()} && echo saw the test
            ls -d /run /var /home /root /dev/?da
            echo waiting; sleep 60; echo outlived
        """
        printed = Confinement(seconds=2).output("bash", "-c", f"exec 2>/dev/null; {script}")
    user = os.geteuid() or 65534
    assert printed.splitlines() == [f"user={user} capabilities={'0' * 16}", "waiting"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "arities"),
    [
        ("  -q, --quiet   say less", {"-q": {S}, "--quiet": {S}}),
        ("  -o, --out=FILE   write there", {"-o": {V}, "--out": {V}}),
        ("  -o FILE, --out FILE", {"-o": {V}, "--out": {V}}),
        ("  -o   --out <file>  write there", {"-o": {V}, "--out": {V}}),
        ("  -t, --tint[=WHEN]  tint it", {"-t": {S, O}, "--tint": {O}}),
        ("      --name string   its name", {"--name": {V}}),
        ("    -A, --every=false:", {"-A": {S}, "--every": {S}}),
        ("    --[no-]sign    sign it", {"--sign": {S}}),
        ("  \x1b[1m--out\x1b[0m <FILE>", {"--out": {V}}),
        ("  -x marks the spot where it ends", {"-x": {S, V, O}}),
        ("  -one -two -three", {}),
        ("Use --out to write a file.", {}),
    ],
)
def test_reading_an_option(line, arities):
    assert Help(line).arities == arities


def test_each_kind_of_difference_is_found():
    entry = """version = 1
        [mine]
        flags = "network"
        switches = "-a --save"
        values = "-b"
        options.-s = { flags = "secret" }
        ["mine remove"]
    """
    text = (
        "Commands:\n  remove, rm   drop it\n  show   print it\n"
        "Options:\n  -a N   count\n  -b   brief\n  -s, --save   keep\n  -h   whole\n"
    )
    program = BUILT_IN.extended([("mine.toml", entry)]).entry("mine")
    found = comparison.differences("mine", program, Help(text))
    wrong = dict.fromkeys(["-a", "-b", "--save", "-h", "rm"], True)
    assert {difference.subject: difference.wrong for difference in found} == wrong | {"show": False}


def test_a_tldr_page_gives_each_spelling():
    page = "# mine\n\n> Mine.\n\n- Show:\n\n`mine {{[-q|--quiet]}} {{a.txt b.txt ...}}`\n"
    commands = ["mine -q a.txt b.txt", "mine --quiet a.txt b.txt"]
    assert list(tldr.examples(page)) == [("Show:", command) for command in commands]
