import random

from ecluse.text.known_values import StreamMasker, values_in_file, worth_masking

DOTENV = """# Local settings
PORT=3000
NODE_ENV=development
export SIGNING_SECRET = 'tiny'
GREETING="hello there, \\"you\\""
VENDOR=opaque-vendor-value  # from the dashboard
DATABASE_URL=postgres://app:s3cr%40t@localhost/dev
"""


def test_the_values_of_a_file_less_the_ordinary_ones():
    values = worth_masking(values_in_file(DOTENV))
    assert {"tiny", 'hello there, "you"', "opaque-vendor-value", "s3cr@t"} <= set(values)
    assert not {"3000", "development", "# Local settings"} & set(values)


def test_other_kinds_of_file():
    for text in (
        "A=1\rB=`abcd-efgh-ijkl`\r",
        '{"id": 1, "key": "abcd-efgh-ijkl"}',
        "key: abcd-efgh-ijkl\n",
        "abcd-efgh-ijkl\n",
    ):
        assert "abcd-efgh-ijkl" in worth_masking(values_in_file(text))


def test_a_value_is_masked_wherever_the_stream_is_cut():
    values, chance = ["abcdefgh-abcd", "efgh-abcdxyz", "cdef"], random.Random(1)
    for _ in range(500):
        text = "".join(chance.choices([*values, "abcde", " ", "efg", "x"], k=8)).encode()
        whole, masker, shown, at = StreamMasker(values), StreamMasker(values), b"", 0
        expected = whole.feed(text) + whole.flush()
        while at < len(text):
            shown += masker.feed(text[at : (at := at + chance.randint(1, 9))])
        shown += masker.flush()
        assert not any(value.encode() in shown for value in values)
        assert len(shown) == len(text)
        for index, (got, wanted) in enumerate(zip(shown, expected, strict=True)):
            starts_value = any(
                v.encode() in text[max(index - 2, 0) : index + len(v)] for v in values
            )
            assert got == wanted or starts_value


def test_a_keys_echo_is_not_held_back():
    assert StreamMasker(["secret-value"]).feed(b"> s") == b"> s"
