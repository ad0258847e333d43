"""The live queue, the request that is being read, and the keys that answer it."""

import asyncio
import os
import time
from collections.abc import Callable
from typing import ClassVar

from grpc import StatusCode
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from ecluse.api.results import Topic
from ecluse.api.verdict import Remember
from ecluse.cli.approver.key_delay import KeyDelay
from ecluse.cli.approver.page import Page
from ecluse.cli.approver.rendering import asker, lasting_keys, project, rows
from ecluse.client import AsyncClient, ClientError, Reply, Request
from ecluse.text.terminal import one_line

_QUEUE_ROWS = 5
_RETRY_SECONDS = 0.5
_KEYS = {
    Topic.PLAN: {"y": "approve", "n": "reject", "m": "reject with comments"},
    Topic.QUESTION: {"1-9": "choose", "m": "type an answer", "n": "decline"},
}
_USUAL_KEYS = {"y": "accept once", "n": "reject", "m": "reject with a message"}
_LASTING_KEYS = {"y": "once", "s": "session", "a": "project", "n": "reject", "m": "with a message"}


class Approver(App[None]):
    TITLE = "ecluse approve"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    #queue, Page { border: round $primary; padding: 0 1; }
    Page { height: 1fr; border-subtitle-color: $warning; }
    #message { display: none; border: round $warning; }
    #notice, #keys { height: 1; padding: 0 1; }
    #queue, #notice, #keys { text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)"),
        Binding("down,j", "step(1)"),
        Binding("pageup,b", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("d", "unfold"),
        Binding("escape", "stop_typing"),
        Binding("q,ctrl+c", "quit"),
    ]

    def __init__(self, connect: Callable[[], AsyncClient], session: str = "") -> None:
        super().__init__()
        self._connect, self._session = connect, session
        self._waiting: dict[str, Request] = {}
        self._current: Request | None = None
        self._unfolded = False
        self._guard = KeyDelay()
        self._queue, self._page = Static(id="queue"), Page()
        self._notice, self._keys = Static(id="notice"), Static(id="keys")
        self._message = Input(id="message", disabled=True)

    def compose(self) -> ComposeResult:
        yield from (self._queue, self._page, self._message, self._notice, self._keys)

    def on_mount(self) -> None:
        self._ticker = self.set_interval(0.1, self._draw_status)
        self.set_interval(1, self._leave_with_terminal)
        self._show(None)
        self.run_worker(self._watch())

    def _leave_with_terminal(self) -> None:
        """No hang-up signal comes if it was not the controlling one, and Textual would spin."""
        if not self.is_headless and not os.isatty(0):
            os._exit(1)  # an orderly exit waits for ever to write to it

    async def _watch(self) -> None:
        while True:
            try:
                async with self._connect() as client:
                    await client.get_status()
                    self._tell("")
                    async for event in client.watch_requests(self._session):
                        self._update(event)
            except ClientError as error:
                self._tell(f"Not connected: {error}", "bold red")
            self._waiting.clear()
            self._settle()
            await asyncio.sleep(_RETRY_SECONDS)

    def _update(self, event: Request | Reply) -> None:
        if isinstance(event, Request):
            if not self._waiting:
                self.bell()
            self._waiting[event.id] = event
        elif (gone := self._waiting.pop(event.request_id, None)) and gone is self._current:
            self._tell(f"No longer waiting ({event.answer}): {gone.summary}", "yellow")
        self._settle()

    def _settle(self) -> None:
        """A request stays on screen while it waits, and while a message for it is being typed."""
        stays = self._current and (self._current.id in self._waiting or self._message.display)
        if not stays:
            self._show(next(iter(self._waiting.values()), None))
        self._draw_queue()

    def _show(self, request: Request | None) -> None:
        self._guard.close()
        self._current, self._unfolded = request, False
        self._page.show(rows(request) if request else [("", Text("Nothing is waiting.", "dim"))])
        self._page.scroll_home(animate=False)
        self._draw_queue()
        self._draw_status()
        if request:
            self._ticker.resume()
            self.call_after_refresh(self._drawn, request)
        else:
            self._ticker.pause()

    def _drawn(self, request: Request) -> None:
        if request is self._current:
            self._guard.shown(time.monotonic())

    def _draw_queue(self) -> None:
        requests = list(self._waiting.values())
        first = max(0, min(self._position() - _QUEUE_ROWS // 2, len(requests) - _QUEUE_ROWS))
        lines = [self._row(request) for request in requests[first : first + _QUEUE_ROWS]]
        # The box keeps its height, so that nothing moves under the reader when a request comes.
        self._queue.update(Text("\n").join(lines + [Text()] * (_QUEUE_ROWS - len(lines))))
        self._queue.border_title = f"Ecluse: {len(requests)} waiting"

    def _row(self, request: Request) -> Text:
        start = f"{'>' if request is self._current else ' '} {request.topic:<11}"
        row = Text.assemble(
            start, (project(request), "cyan"), f"  {one_line(request.summary, 200)}"
        )
        row.append(f"  {asker(request)[:200]}", "dim")
        row.stylize("bold" if request is self._current else "")
        return row

    def _position(self) -> int:
        ids = list(self._waiting)
        return ids.index(self._current.id) if self._current and self._current.id in ids else 0

    def _draw_status(self) -> None:
        request, page = self._current, self._page
        left = max(0, int(request.expires_at - time.time())) if request else 0
        title = f"expires in {left // 60}:{left % 60:02}" if left else None
        more = "more below: space" if request and page.scroll_y < page.max_scroll_y else None
        if (page.border_title, page.border_subtitle) != (title, more):
            page.border_title, page.border_subtitle = title, more
        keys = self._hints()
        if keys != self._keys.content:
            self._keys.update(keys, layout=False)

    def _hints(self) -> Text:
        if self._message.display:
            return _keys({"enter": "send", "esc": "go back"})
        if self._current is None:
            return _keys({"q": "quit"})
        keys = _KEYS.get(self._current.topic, _USUAL_KEYS)
        if offered := lasting_keys(self._current):
            keys = {
                key: said for key, said in _LASTING_KEYS.items() if key in keys or key in offered
            }
        answers = _keys(keys)
        answers.stylize("" if self._guard.is_open(time.monotonic()) else "dim")
        return answers + _keys({"d": "detail", "↑↓": "next", "q": "quit"})

    def _tell(self, notice: str, style: str = "") -> None:
        self._notice.update(Text(one_line(notice, 300), style))

    async def on_event(self, event: events.Event) -> None:
        # An `on_key` would come too late for the start of a message typed straight after "m".
        if not isinstance(event, events.Key) or event.is_forwarded or not self._take(event):
            await super().on_event(event)

    def _take(self, event: events.Key) -> bool:
        """Whether this is one of the keys that answer."""
        request, key = self._current, event.key.lower()
        if request is None or self._message.display:
            return False
        options = request.question.options[:9] if request.question else ()
        choices = {str(number): option for number, option in enumerate(options, 1)}
        lasting = lasting_keys(request)
        if key not in {"y", "n", "m", *choices, *lasting}:
            return False
        # The time is the key's own: one that waited in line was pressed before this was drawn.
        if not self._guard.admits(event.time):
            self._tell("Ignored: this request has only just appeared.", "yellow")
        elif key == "m" or (key == "y" and request.question):
            self._start_typing("Your answer" if request.question else "Reject, and tell the agent")
        else:
            self._answer(request, key != "n", choices.get(key, ""), lasting.get(key))
        return True

    def _start_typing(self, prompt: str) -> None:
        self._message.border_title, self._message.value = prompt, ""
        self._message.display, self._message.disabled = True, False
        self.set_focus(self._message)

    def action_stop_typing(self) -> None:
        self._message.display, self._message.disabled = False, True
        self._settle()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        request = self._current
        if request and self._message.display and (event.value or not request.question):
            self._answer(request, request.question is not None, event.value)
            self.action_stop_typing()

    def _answer(
        self, request: Request, accept: bool, message: str, remember: Remember | None = None
    ) -> None:
        self._waiting.pop(request.id, None)
        self._settle()
        self.run_worker(self._send(request, accept, message, remember))

    async def _send(
        self, request: Request, accept: bool, message: str, remember: Remember | None
    ) -> None:
        try:
            async with self._connect() as client:
                await client.answer_request(request.id, accept, message, remember=remember)
        except ClientError as error:
            self._tell(f"Your answer did not count: {error}", "bold red")
            if error.code not in (StatusCode.NOT_FOUND, StatusCode.UNAVAILABLE):
                self._update(request)  # it still waits
        else:
            done = "Rejected" if not accept else "Answered" if request.question else "Accepted"
            done += f" for this {remember}" if remember else ""
            self._tell(f"{done}: {request.summary}", "green" if accept else "")

    def action_step(self, step: int) -> None:
        position = self._position() + step
        if not self._message.display and 0 <= position < len(self._waiting):
            self._show(list(self._waiting.values())[position])

    def action_page(self, direction: int) -> None:
        height = max(1, self._page.size.height - 1)
        self._page.scroll_relative(y=direction * height, animate=False)

    def action_unfold(self) -> None:
        if self._current:
            self._unfolded = not self._unfolded
            self._page.show(rows(self._current, self._unfolded))


def _keys(meanings: dict[str, str]) -> Text:
    return Text.assemble(
        *(Text.assemble((key, "bold yellow"), f" {meaning}  ") for key, meaning in meanings.items())
    )
