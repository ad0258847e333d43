"""The part of the screen that holds one request."""

from collections.abc import Iterable, Iterator

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

_LABEL_WIDTH = 10


class Page(ScrollView, can_focus=False):
    """Labelled rows. Only the lines in sight are drawn, which keeps a long diff quick."""

    DEFAULT_CSS = "Page { overflow-x: hidden; scrollbar-gutter: stable; }"

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[tuple[str, Text]] = []
        self._lines: list[tuple[str, Text]] = []

    def show(self, rows: Iterable[tuple[str, Text]]) -> None:
        self._rows = list(rows)
        self._lay_out()

    def on_resize(self) -> None:
        if self.scrollable_content_region.width != self.virtual_size.width:
            self._lay_out()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        label, text = self._lines[index] if index < len(self._lines) else ("", Text())
        line = Text.assemble((label.ljust(_LABEL_WIDTH), "bold"), text)
        strip = Strip(line.render(self.app.console)).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)

    def _lay_out(self) -> None:
        width = self.scrollable_content_region.width
        self._lines = [
            ("" if number else label, line)
            for label, text in self._rows
            for number, line in enumerate(self._wrapped(text, max(2, width - _LABEL_WIDTH)))
        ]
        self.virtual_size = Size(width, len(self._lines))
        self.refresh()

    def _wrapped(self, text: Text, width: int) -> Iterator[Text]:
        for line in text.split(allow_blank=True):
            yield from [line] if line.cell_len <= width else line.wrap(self.app.console, width)
