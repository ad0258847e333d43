import pytest

from ecluse import settings
from ecluse.api.verdict import Mode


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "ecluse").mkdir()
    return tmp_path / "ecluse/settings.toml"


def test_without_a_file_the_defaults_hold(file):
    assert settings.load().default_mode is Mode.MANUAL
    settings.store_default_mode(Mode.AUTO)
    assert file.read_text() == 'version = 1\ndefault_mode = "auto"\n'


def test_a_file_as_windows_saves_it(file):
    text = 'version = 1\r\n\r\ndefault_mode = "Auto"\r\ncheckpoint_store_size = "2 GiB"\r\n'
    file.write_text(text, encoding="utf-8-sig")
    loaded = settings.load()
    assert (loaded.default_mode, loaded.checkpoints.store_bytes) == (Mode.AUTO, 2 << 30)


def test_letter_case_counts_in_no_key(file):
    file.write_text('VERSION = 1\nDefault_Mode = "AUTO"\n')
    settings.store_default_mode(Mode.PLAN)
    assert file.read_text() == 'VERSION = 1\nDefault_Mode = "plan"\n'
    assert settings.load().default_mode is Mode.PLAN


def test_storing_keeps_the_rest_of_the_file_and_its_link(file, tmp_path):
    real = tmp_path / "dotfile"
    real.write_text('# Mine\nversion = 1\ndefault_mode = "skip"\naudit_retention_days = 7\n')
    file.symlink_to(real)
    settings.store_default_mode(Mode.PLAN)
    assert file.is_symlink()
    assert (
        real.read_text() == '# Mine\nversion = 1\ndefault_mode = "plan"\naudit_retention_days = 7\n'
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2", "version = 1"),
        ('default_mode = "auto"', "version = 1"),
        ('version = 1\ndefault_mode = "skip"', ":2: skip is never"),
        ('version = 1\nmode = "auto"', ":2: unknown key `mode`"),
        ("version = 1\naudit_retention_days = -1", "audit_retention_days"),
        ('version = 1\ncheckpoint_file_size = "big"', ":2: .*not a size"),
        ("version = 1\n[", "settings.toml"),
    ],
)
def test_a_mistake_is_named(file, text, words):
    file.write_text(text)
    with pytest.raises(settings.SettingsError, match=words):
        settings.load()
