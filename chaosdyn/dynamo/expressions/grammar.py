"""What expressions and PartiQL have in common: operators, functions and their precedence."""

import re
from threading import Lock
from typing import TYPE_CHECKING, Any

from chaosdyn.dynamo.expressions.tree import MAX_NESTING, Node, joined, node
from chaosdyn.dynamo.unmodelled import Unmodelled

if TYPE_CHECKING:
    from lark import Lark

# Conditions and operands share one set of rules, as both may be a call or stand in parentheses.
# Compiling tells them apart. Each language adds `path`, `value` and `special`, its own kinds of test.
_OPERATORS = r"""
?any_of: all_of ("OR"i all_of)*
?all_of: negation ("AND"i negation)*
?negation: test | "NOT"i negation -> negated
?test: sum | special | sum comparator sum -> infix | sum "BETWEEN"i sum "AND"i sum -> between
?sum: atom | sum sign atom -> infix
?atom: path | value | NAME "(" sum ("," sum)* ")" -> call | "(" any_of ")"
!?comparator: "=" | "<>" | "<" | "<=" | ">" | ">="
!?sign: "+" | "-"
%ignore /[ \t\r\n]+/
"""

_ARITY = {
    "attribute_exists": 1,
    "attribute_not_exists": 1,
    "attribute_type": 2,
    "begins_with": 2,
    "contains": 2,
    "size": 1,
    "if_not_exists": 2,
    "list_append": 2,
}


class Language:
    """A grammar, with a method for each of its rules that builds the rule's node."""

    rules: str
    starts: tuple[str, ...]
    max_bytes: int
    too_long: str  # the causes of Unmodelled
    unparsed: str

    def __init__(self) -> None:
        self._lark: Lark | None = None
        self._building = Lock()

    def check_length(self, text: str) -> None:
        if len(text) > self.max_bytes or len(text.encode()) > self.max_bytes:
            raise Unmodelled(self.too_long)

    def parse(self, text: str, start: str) -> Any:
        self.check_length(text)
        parser = self.parser()
        from lark import LarkError

        try:
            return parser.parse(text, start)
        except LarkError:
            raise Unmodelled(self.unparsed) from None  # lark's message quotes the request

    def parser(self) -> "Lark":
        """Built by the first thread to ask, as importing lark and making its tables would slow every command."""
        with self._building:
            self._lark = self._lark or self._build()
        return self._lark

    def _build(self) -> "Lark":
        from lark import Lark

        # The contextual lexer would find the keyword in `FROMage` wherever no name may stand.
        options: dict[str, Any] = {"parser": "lalr", "lexer": "basic", "g_regex_flags": re.ASCII, "transformer": self}
        return Lark(_OPERATORS + self.rules, start=list(self.starts), **options)

    def any_of(self, terms: list[Node]) -> Node:
        return joined("or", terms)

    def all_of(self, terms: list[Node]) -> Node:
        return joined("and", terms)

    def negated(self, parts: list[Node]) -> Node:
        return node("not", *parts)

    def infix(self, parts: list[Any]) -> Node:
        left, operator, right = parts
        return node("<>" if operator == "!=" else str(operator), left, right)

    def between(self, parts: list[Node]) -> Node:
        return node("between", *parts)

    def call(self, parts: list[Any]) -> Node:
        name, *arguments = parts
        if _ARITY.get(name) != len(arguments):
            raise Unmodelled(self.unparsed)
        return node(str(name), *arguments)

    def path(self, steps: list[str | int]) -> Node:
        if len(steps) > MAX_NESTING:
            raise Unmodelled("nested_too_deep")
        return node("path", *steps)

    def position(self, parts: list[str]) -> int:
        if not parts[0].isdecimal() or len(parts[0]) > 10:
            raise Unmodelled(self.unparsed)
        return int(parts[0])

    def name(self, parts: list[str]) -> str:
        return str(parts[0])
