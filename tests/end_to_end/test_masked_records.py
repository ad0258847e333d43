"""A value that only the analysis shows to be secret is masked in all that the daemon keeps."""

import pytest

VALUE = "swordfish"


def test_a_value_handed_to_a_program_or_a_secret_file_is_stored_nowhere(daemon):
    session = daemon.open("contained", only_if_attended=True)
    for command in (f"echo {VALUE} | docker login --password-stdin", f"echo A={VALUE} >> .env"):
        assert not daemon.agent.authorize(session, command).granted
    trail = daemon.cli("log", "--json").stdout
    assert "--password-stdin" in trail
    assert ">> .env" in trail
    assert VALUE not in trail


def test_such_a_value_is_masked_in_a_deep_preview(daemon):
    command = f"touch made; /bin/echo {VALUE} | tee made .env.new"
    preview = daemon.agent.check(daemon.open(), command, deep=True).preview
    if "overlay" in preview.unavailable:
        pytest.skip(preview.unavailable)
    assert any("echo" in program for program in preview.programs)
    assert VALUE not in repr(preview)
