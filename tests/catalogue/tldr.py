"""Judges the examples of tldr-pages as text, and lists those that run unasked in `plan` or `auto`.

Each is printed beside its description, so that a reader can see whether the two agree.
"""

import re
import tempfile
from collections import Counter
from typing import NamedTuple

from ecluse_classifiers.programs import BUILT_IN
from tests.support.project import Project

_EXAMPLE = re.compile(r"^- (.*)\n+`(.*)`$", re.M)
_PLACEHOLDER = re.compile(r"\{\{(.*?\}*)\}\}")
#: The descriptions of deeds that no proved read has.
_DEED = re.compile(
    r"(?i)(?:\w+ly )?(?:add|clear|connect|create|delete|disable|download|edit|enable|execute"
    r"|install|kill|overwrite|remove|rename|run|save|send|set|start|stop|update|upload|write)\b"
)
#: The descriptions of deeds that the sandbox would stop, so that `contained` should ask.
_BEYOND_THE_SANDBOX = re.compile(
    r"(?i)\b(?:deploy|download|fetch|global(?:ly)?|(?:un|re)?install|log ?in|publish|push|registry"
    r"|remote|self|system-wide|upgrade|upload)\b"
)


class Example(NamedTuple):
    description: str
    command: str


def examples(page):
    """A page's commands, with its options in the short spelling and in the long."""
    for description, template in _EXAMPLE.findall(page):
        for command in dict.fromkeys(_filled(template, choice) for choice in (0, -1)):
            yield Example(description, command)


def _filled(template, choice):
    def word(found):
        text = found[1]
        if text.startswith("[") and text.endswith("]") and "|" in text:
            return text[1:-1].split("|")[choice]
        if re.fullmatch(r"[\w./-]+(?:\|[\w./-]+)+", text):
            return text.split("|")[choice]
        return text.removesuffix(" ...")

    return _PLACEHOLDER.sub(word, template)


def is_known(project, page):
    """Whether the program that the page is named after has an entry, or is part of the shell."""
    name = page.partition("\n")[0].removeprefix("# ").split()[0]
    if BUILT_IN.find(name) or BUILT_IN.undashed(name):
        return True
    return not project.labels(name) & {"unknown", "unparsed"}


def remark(example, labels, known):
    """Why the example is worth reading, or "". A `?` marks a description that seems to disagree."""
    if "read" in labels and _DEED.match(example.description):
        return "read?"
    if labels & {"read", "edit", "ban"}:
        return min(labels)
    contained = known and labels <= {"runs-code", "unknown"}
    return "contained?" if contained and _BEYOND_THE_SANDBOX.search(example.description) else ""


def report(folders):
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(scratch)
        for folder in folders:
            counts = Counter()
            for file in sorted(folder.glob("*.md")):
                page = file.read_text()
                known = is_known(project, page)
                counts.update(pages=1, known=known)
                for example in examples(page):
                    counts["commands"] += 1
                    if found := remark(example, project.labels(example.command), known):
                        counts[found] += 1
                        print(found, example.command, example.description, sep="\t")
            print(f"{folder}:", ", ".join(f"{count} {name}" for name, count in counts.items()))
