"""Where a statement's strings, numbers and comments begin and end.

In front of AWS a statement is allowed by the table that we find in it, so wherever another lexer could draw the line
between text and code elsewhere (nested comments, odd line ends, Ion literals in backticks), parsing fails.
"""

import re

from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Value

QUOTED_NAME = r'"(?:[^"]|"")++"'
STRING = r"'(?:[^']|'')*+'"
NUMBER = r"(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][+-]?\d++)?(?![\w.])"
COMMENT = r"--[^\n\r\v\f\x00\x1c-\x1e\x85\u2028\u2029]*+(?:\r?\n|\Z)|\/\*(?:(?!\/\*|\*\/)[\s\S])*+\*\/"

# A parameter can stand neither after a sign nor as a step of a path, so those literals stay.
_STAYING = rf"{COMMENT}|{QUOTED_NAME}|[+-]\s*{NUMBER}|\[\s*(?:{STRING}|{NUMBER})\s*\]"
_TOKEN = re.compile(
    rf"""{_STAYING}|(?P<S>{STRING})|(?P<N>(?<![\w.]){NUMBER})|(?P<parameter>\?)|(?P<unclosed>--|/\*|['"`])""", re.ASCII
)


def unquote(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


def parametrize(statement: str) -> tuple[str, list[Value | None]]:
    """The statement with question marks for its strings and numbers, and what each mark stood for: None if itself.

    Apps that format values into their statements never send the same text twice, but they do the same shape.
    """
    slots: list[Value | None] = []

    def replace(token: re.Match[str]) -> str:
        kind, text = token.lastgroup, token[0]
        if kind is None:
            return text
        if kind == "unclosed":
            raise Unmodelled("unparsed_statement")
        slots.append(None if kind == "parameter" else {kind: unquote(text) if kind == "S" else text})
        return "?"

    return _TOKEN.sub(replace, statement), slots
