"""The small client: it stands in for a command that the daemon runs, and ends with its status.

It starts once for every command, so it imports as little as `relay`, whose request it sends.
After that both sides send frames: a kind, four bytes of size, and the data.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import select
import sys

from ecluse.agents import relay

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

TIMED_OUT, FAILED, REFUSED = 124, 125, 126
#: The first argument of a request, where the hook has the agent's name.
TICKET, RUN = "ticket", "run"
HEADER = 5
#: From the daemon. WANTS_INPUT comes at the start and after each INPUT, so that none piles up.
STDOUT, STDERR, WANTS_INPUT, EVENT, EXIT = b"1", b"2", b"w", b"e", b"x"
#: From the client. An empty INPUT is its end.
INPUT, SIGNAL, RESIZE, REPLY = b"0", b"s", b"r", b"a"

_BLOCK = 1 << 20
_PASSED_ON = (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGQUIT)
#: An agent may run an accepted call in its own sandbox. The hook after the call sees these words.
SEND_AGAIN = (
    "The person accepted this command, but it has not run yet, because the sandbox of the agent "
    "keeps this call from Ecluse. Send exactly the same command again: it then runs unasked."
)


def redeem() -> None:
    """What an agent's shell runs in place of the command that the hook has judged."""
    fill_closed_streams()
    try:
        connection = relay.connect(may_start=False)
    except OSError as error:
        is_fenced = isinstance(error, PermissionError) and sys.argv[1:2] == ["ask"]
        cause = f"Not run: the daemon has stopped, or the agent's own sandbox hides it ({error})."
        leave(FAILED, SEND_AGAIN if is_fenced else cause)
    else:
        ClientLink(connection, wants_terminal=True).serve(
            [TICKET, *sys.argv[1:]], with_environment=False
        )


def frame(kind: bytes, data: bytes = b"") -> bytes:
    return kind + len(data).to_bytes(HEADER - 1, "big") + data


def leave(status: int, message: str = "") -> None:
    try:
        if message:
            _write(2, os.fsencode(f"ecluse: {message}\n"))
    finally:
        os._exit(status)


def fill_closed_streams() -> None:
    """A closed standard stream would lend its number to the next socket that is opened."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


class ClientLink:
    """Passes this process's streams, signals and window size to and from the daemon."""

    def __init__(self, connection: _socket.socket, wants_terminal: bool = False) -> None:
        self._connection = connection
        self._has_input = _has_input()
        self._is_terminal = wants_terminal and self._has_input and os.isatty(0) and os.isatty(1)
        self._terminal_settings: list[object] | None = None
        self._has_started = self._was_interrupted = False
        self._unread = bytearray()
        #: What to call when a descriptor can be read.
        self._readers: dict[int, Callable[[], None]] = {connection.fileno(): self._receive}
        self._question: dict[int, Callable[[], None]] = {}

    def serve(self, arguments: list[str], with_environment: bool) -> None:
        """Never returns."""
        try:
            self._catch_signals()
            is_merged = os.path.samestat(os.fstat(1), os.fstat(2))
            streams = b"%d %d %b" % (self._has_input, is_merged, self._size())
            self._connection.sendall(relay.request(arguments, streams, with_environment))
            while True:
                readers = self._readers | self._question
                if self._question and os.isatty(0):  # what is typed now is the answer
                    readers.pop(0, None)
                readers[select.select(list(readers), [], [])[0][-1]]()
        except BrokenPipeError:
            self._leave(128 + _signal.SIGPIPE)
        except (OSError, EOFError) as error:
            self._leave(FAILED, str(error))

    def send(self, kind: bytes, data: bytes) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            self._connection.sendall(frame(kind, data))
        except ConnectionError:  # the command has ended, and its status is on the way
            pass

    def ask(self, terminal: int, read: "Callable[[], None]") -> None:
        self._question = {terminal: read}

    def stop_asking(self) -> None:
        self._question = {}

    def on_event(self, data: bytes) -> None:
        """Only `ecluse run` is sent events."""

    def _receive(self) -> None:
        unread = self._unread
        if not (data := self._connection.recv(_BLOCK)):
            raise EOFError("the daemon stopped before the command ended")
        unread += data
        while len(unread) >= (end := HEADER + int.from_bytes(unread[1:HEADER], "big")):
            kind, data = bytes(unread[:1]), bytes(unread[HEADER:end])
            del unread[:end]
            self._handle(kind, data)

    def _handle(self, kind: bytes, data: bytes) -> None:
        if kind in (STDOUT, STDERR):
            _write(int(kind), data)
        elif kind == EVENT:
            self.on_event(data)
        elif kind == EXIT:
            status, _, notes = data.partition(b" ")
            self._restore_terminal()
            _write(2, notes)
            leave(int(status))
        elif kind == WANTS_INPUT:
            if self._is_terminal and not self._has_started:
                self._make_terminal_raw()
            self._has_started = True
            if self._has_input:
                self._readers[0] = self._pass_input

    def _pass_input(self) -> None:
        try:
            data = os.read(0, _BLOCK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        del self._readers[0]
        self.send(INPUT, data)

    def _catch_signals(self) -> None:
        # Through a pipe, since a handler that sent a frame could do so in the middle of another.
        caught, waking = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.set_wakeup_fd(waking)
        for number in (*_PASSED_ON, _signal.SIGWINCH):
            if _signal.getsignal(number) != _signal.SIG_IGN:  # as under nohup
                _signal.signal(number, lambda *_: None)
        self._readers[caught] = lambda: self._pass_signal(os.read(caught, 1)[0])

    def _pass_signal(self, number: int) -> None:
        if number == _signal.SIGWINCH:
            if self._is_terminal:
                self.send(RESIZE, self._size())
        elif not self._has_started:
            self._leave(128 + number)
        else:
            is_second = number == _signal.SIGINT and self._was_interrupted
            self._was_interrupted |= number == _signal.SIGINT
            self.send(SIGNAL, b"%d" % (_signal.SIGKILL if is_second else number))

    def _size(self) -> bytes:
        if not self._is_terminal:
            return b"0 0"
        columns, rows = os.get_terminal_size(1)
        return b"%d %d" % (rows or 24, columns or 80)

    def _make_terminal_raw(self) -> None:
        """The command's own terminal echoes, edits lines and turns keys into signals."""
        import termios
        import tty

        self._terminal_settings = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)

    def _restore_terminal(self) -> None:
        if self._terminal_settings:
            import termios

            try:  # noqa: SIM105
                termios.tcsetattr(0, termios.TCSADRAIN, self._terminal_settings)  # type: ignore[arg-type]
            except termios.error:  # it hung up
                pass

    def _leave(self, status: int, message: str = "") -> None:
        self._restore_terminal()
        leave(status, message)


def _has_input() -> bool:
    if os.path.samestat(os.fstat(0), os.stat(os.devnull)):
        return False
    try:  # reading its terminal would stop a background job
        return os.tcgetpgrp(0) in (0, os.getpgrp())
    except OSError:
        return True


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
