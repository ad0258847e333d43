"""Why a text is refused."""

MAX_BYTES = 1 << 20
MAX_DEPTH = 64


class ParseError(Exception):
    """The text is not valid bash. `position` is a character offset into it."""

    def __init__(self, cause: str, position: int) -> None:
        super().__init__(cause, position)
        self.cause = cause
        self.position = position

    def __str__(self) -> str:
        return f"{self.cause} at character {self.position + 1}"


class ParseLimitError(ParseError):
    """The text is past a limit. This is fatal even where bash would defer a syntax error."""


class NestingError(ParseLimitError):
    def __init__(self, position: int) -> None:
        super().__init__(f"more than {MAX_DEPTH} levels of nesting", position)
