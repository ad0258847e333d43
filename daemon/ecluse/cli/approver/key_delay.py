"""Keeps a keypress that was meant for one request from answering the next."""

import math

#: Longer than a person's reaction, and than the pause before a held key repeats (660 ms in X).
QUIET_SECONDS = 0.8


class KeyDelay:
    """Opens once the request has been on screen, with no key pressed, for a moment."""

    def __init__(self) -> None:
        self._opens_at = math.inf

    def close(self) -> None:
        self._opens_at = math.inf

    def shown(self, now: float) -> None:
        self._opens_at = now + QUIET_SECONDS

    def is_open(self, now: float) -> bool:
        return now >= self._opens_at

    def admits(self, pressed_at: float) -> bool:
        """A refused key starts the wait again, so that one held down never gets through."""
        if self.is_open(pressed_at):
            return True
        self._opens_at = max(self._opens_at, pressed_at + QUIET_SECONDS)
        return False
