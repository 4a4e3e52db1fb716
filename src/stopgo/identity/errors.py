"""The ways in which signing in, or getting a token, can fail."""

from stopgo.core.errors import StopgoError
from stopgo.core.text import brief


class Unavailable(StopgoError):
    """A server could not be reached, or its answer could not be used. The message is for the operator."""


class Refused(StopgoError):
    """An authorization server said no. `code` is its OAuth error."""

    def __init__(self, code: object, description: object = None) -> None:
        detail = f", {brief(description, 200)}" if description else ""
        super().__init__(f"The provider refused: {brief(code, 60)}{detail}.")
        self.code = code


class BadToken(StopgoError):
    """A JWT is not valid here."""
