"""Names as a workload and a table's description give them."""

from typing import Annotated
from unicodedata import category

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints


def _plain(text: str) -> str:
    if any(category(character) == "Cc" for character in text):
        raise ValueError(f"{text!a} holds a control character")
    return text


def listed(value: object) -> object:
    """One entry needs no brackets."""
    return value if isinstance(value, list) else [value]


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255), AfterValidator(_plain)]
KeyNames = Annotated[list[Name], BeforeValidator(listed), Field(min_length=1, max_length=4)]
