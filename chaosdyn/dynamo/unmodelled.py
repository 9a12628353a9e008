"""The one way to say "we can't model this": the call then passes through, and is counted."""


class Unmodelled(Exception):
    """`cause` becomes a metric label and a log field: a fixed word, never text from a request."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause
