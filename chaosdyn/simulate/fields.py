"""Names as a workload and a table's description give them."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"{text!a} holds a character that can't be printed")
    return text


def listed(value: object) -> object:
    """One entry needs no brackets."""
    return value if isinstance(value, list) else [value]


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255), AfterValidator(_printable)
]
KeyNames = Annotated[list[Name], BeforeValidator(listed), Field(min_length=1, max_length=4)]
