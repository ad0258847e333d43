import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ecluse.agents.install.documents import JsonDocument

COMMENTED = """\
// top
{
\t"url": "http://a/*b*/", // after a comma
\t/* block */
\t"list": [
\t\t1 // after the last
\t],
\t"empty": { // only this
\t},
}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("route", [("list", 1), ("empty", "new"), ("new",)])
def test_comments_and_layout_stay(route, newline):
    text = COMMENTED.replace("\n", newline)
    document = JsonDocument(text)
    document.put(route, {"a": [2]})
    assert document.data["url"] == "http://a/*b*/"
    assert '\t"a": [' in document.text
    assert document.text.count("\n") == document.text.count(newline)
    document.remove(route)
    assert document.text.replace(",", "") == text.replace(",", "")
    assert document.data == JsonDocument(text).data


def test_removing_after_a_line_comment_does_not_comment_out_the_rest():
    document = JsonDocument('{"a": [ // why\n 1, 2]}')
    document.remove(("a", 0))
    assert document.data == {"a": [2]}


values = st.recursive(
    st.none() | st.integers() | st.text(',:"/*\\]} é', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/"), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(st.text("ab"), values, max_size=4), values, st.sampled_from([None, 2, "\t"]))
def test_edits_agree_with_the_data_and_undo_exactly(data, value, indent):
    text = json.dumps(data, indent=indent)
    document = JsonDocument(text)
    document.put(("new", "list", 0), value)
    assert json.loads(document.text) == data | {"new": {"list": [value]}}
    document.remove(("new",))
    assert document.text == text
    for key in list(data):
        document.remove((key,))
        del data[key]
        assert json.loads(document.text) == data
