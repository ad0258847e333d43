"""What the words of a command that is not described are likely to name."""

import re
from collections.abc import Sequence

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.accesses import mention
from ecluse_classifiers.evaluate.roles.network import reach
from ecluse_classifiers.values import Value

_MAX_WORDS = 50
_is_remote_url = re.compile(r"[a-z]+://(?!localhost\b|127\.)\w\S*").fullmatch


def guess_paths(ev: Evaluation, words: Sequence[Value]) -> None:
    for word in words[:_MAX_WORDS]:
        if isinstance(word, str):
            mention(ev, word.partition("=")[2] if word.startswith("-") else word)


def guess_hosts(ev: Evaluation, words: Sequence[Value]) -> None:
    for word in words[:_MAX_WORDS]:
        if isinstance(word, str) and _is_remote_url(word):
            reach(ev, word)
