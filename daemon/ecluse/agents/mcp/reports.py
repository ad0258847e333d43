"""Results as short text for a model."""

from collections.abc import Iterable

from ecluse.api.jobs import Chunk
from ecluse.api.results import Changes, FileResult, Finished
from ecluse.api.verdict import Verdict
from ecluse_classifiers.files import Kind

MAX_RESULTS = 500
_MAX_TEXT = 40_000  # what agents pass on to a model whole
_MAX_CHANGES = 50
_MORE = "[There is more.]"


class OutputText:
    """Both streams in the order of their arrival. Keeps only the start and the end of much."""

    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self._kept, self._skipped = bytearray(), 0
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: Chunk) -> None:
        self._kept += chunk.data
        excess = max(len(self._kept) - _MAX_TEXT, 0)
        del self._kept[_MAX_TEXT // 2 : _MAX_TEXT // 2 + excess]
        self._skipped += chunk.skipped + excess

    def __str__(self) -> str:
        gap = b"\n[%d bytes are left out.]\n" % self._skipped if self._skipped else b""
        data = self._kept[: _MAX_TEXT // 2] + gap + self._kept[_MAX_TEXT // 2 :]
        return data.decode(errors="replace").removesuffix("\n") + "\n" if data else ""


def finished(end: Finished) -> str:
    outcome = end.outcome
    return _lines(
        f"Exit status {outcome.status}.",
        *(each.message for each in outcome.blocked),
        "It left processes running." if outcome.left_running else "",
        changes(end.changes),
    )


def changes(made: Changes) -> str:
    return _lines(
        *(f"{each.action} {each.path}" for each in made.paths[:_MAX_CHANGES]),
        f"[{made.total} paths changed in all.]" if made.total > _MAX_CHANGES else "",
        *(f"A secret ({s.kind}) seems to be in {s.path}, line {s.line}." for s in made.secrets),
    )


def verdict(given: Verdict) -> str:
    findings = (f"{each.flag}: {each.message}" for each in given.findings)
    return cut(_lines(f"{given.decision}: {given.reason}", *findings))


def file_result(result: FileResult) -> str:
    if content := result.content:
        if content.data is not None:
            return f"{content.path} is not text. It has {content.size} bytes."
        return cut(content.text, content.more)
    if listing := result.listing:
        names = (each.path + ("/" if each.kind is Kind.FOLDER else "") for each in listing.items)
        return cut(_lines(*names), listing.more) or "It is empty."
    if found := result.matches:
        lines = (f"{each.path}:{each.line}:{each.text}" for each in found.matches)
        skipped = f"[{found.skipped} secret, large or unreadable files were skipped.]"
        text = cut(_lines(*lines), found.more) or "No match."
        return _lines(text, skipped if found.skipped else "")
    return _lines("Done.", changes(result.changes or Changes()))


def cut(text: str, more: bool = False) -> str:
    return f"{text[:_MAX_TEXT]}\n{_MORE}" if more or len(text) > _MAX_TEXT else text


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
