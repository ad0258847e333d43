import pytest

from ecluse.limits import UNLIMITED, LimitError, Limits, format_size, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [("4096", 4096), ("512M", 512 << 20), ("512mb", 512 << 20), (" 1.5 GiB\r\n", 3 << 29)],
)
def test_sizes(text, size):
    assert parse_size(text) == size == parse_size(format_size(size))


@pytest.mark.parametrize("text", ["", "M", "-1", "1,5G", "5X", "1e9", "9" * 400])
def test_what_is_not_a_size(text):
    with pytest.raises(LimitError, match="not a size"):
        parse_size(text)


@pytest.mark.parametrize(
    "values",
    [
        {"memory": 0},
        {"memory": 1.5},
        {"processes": True},
        {"processes": "5k"},
        {"wall_time": float("nan")},
        {"wall_time": -1},
        {"memroy": 1},
    ],
)
def test_a_bad_limit_is_named(values):
    with pytest.raises(LimitError, match=next(iter(values))):
        Limits().updated(values)


def test_limits_as_text():
    given = {"wall_time": "30M", "cpu_time": "90", "processes": "5"}
    assert Limits().updated(given) == Limits(wall_time=1800, cpu_time=90, processes=5)
    with pytest.raises(LimitError, match="not a time"):
        Limits().updated({"wall_time": "soon"})


def test_a_cap_lowers_only_what_it_names():
    cap = UNLIMITED.updated({"memory": "1G", "wall_time": 99999})
    assert Limits().capped(cap) == Limits(memory=1 << 30)
