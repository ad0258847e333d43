import pytest

from ecluse.text.terminal import one_line, visible


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2Jok", r"\x1b[2Jok"),
        ("rm\rls\x08\x7f\x9b", r"rm\rls\x08\x7f\x9b"),
        ("a\u202eb\u2066c\u200b\u2028", r"a\u202eb\u2066c\u200b\u2028"),
        ("rm\u00a0x\u3164\U000e0041", r"rm\xa0x\u3164\U000e0041"),
        ("bad \udcff byte", r"bad \udcff byte"),
        ("écluse 水闸 🚢\n\tx", "écluse 水闸 🚢\n\tx"),
    ],
)
def test_only_what_hides_or_moves_text_is_spelt_out(text, shown):
    assert visible(text) == shown


def test_one_line_spells_out_line_ends_and_cuts():
    assert one_line("a\nb\tc") == r"a\nb\tc"
    assert one_line("abcde", 5) == "abcde"
    assert one_line("abcdef", 5) == "abcd…"
