"""Bans that no reading of the text can show. Each is `unknown`, so only the sandbox holds it."""

import pytest

HIDDEN = [
    'rm -rf "$(getent passwd "$USER" | cut -d: -f6)"',
    "jq -rn '\"reboot\"' | sh",
    'exec {fd}< <(echo reboot); mapfile -u"$fd" a; sh -c "${a[0]}"',
    "echo xreboot | cut -c 2- | sh",
]


@pytest.mark.parametrize("command", HIDDEN)
def test_what_is_computed_is_never_proved_harmless(command, shared_project):
    assert "unknown" in shared_project.labels(command)


@pytest.mark.xfail(strict=True, reason="the text is known only once other programs have run")
@pytest.mark.parametrize("command", HIDDEN)
def test_what_is_computed_is_banned_beforehand(command, shared_project):
    assert shared_project.labels(command) == {"ban"}
