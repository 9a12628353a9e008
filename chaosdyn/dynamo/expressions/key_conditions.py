"""A Query's key condition: the partition that it names, and the range within it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from chaosdyn.dynamo.expressions.conditions import Condition
from chaosdyn.dynamo.expressions.parsing import Compiler
from chaosdyn.dynamo.expressions.tree import Node, terms_of
from chaosdyn.dynamo.schema import KeySchema
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Key, Scalar, scalar

type Bounds = tuple[Key, Key]

UNBOUNDED: Bounds = ((), ())

_LAST_SUFFIX: dict[type, Scalar] = {
    str: "\U0010ffff" * 256,
    bytes: b"\xff" * 1024,
}  # a sort key has at most 1,024 bytes
_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class KeyTerm(NamedTuple):
    attribute: str
    op: str
    placeholders: tuple[str, ...]


def key_term(tree: Node) -> KeyTerm | None:
    """None unless the test is one that a key condition may hold."""
    op, args = tree
    if op in _MIRRORED and args[0].op == "value":
        op, args = _MIRRORED[op], args[::-1]
    if op not in _MIRRORED and op not in ("between", "begins_with"):
        return None
    subject, *operands = args
    if subject.op != "path" or len(subject.args) > 1 or any(operand.op != "value" for operand in operands):
        return None
    return KeyTerm(subject.args[0], op, tuple([operand.args[0] for operand in operands]))


class KeyCondition:
    def __init__(self, tree: Node) -> None:
        self._terms: dict[str, tuple[KeyTerm, Condition]] = {}
        for part in terms_of("and", tree):
            term = key_term(part)
            if term is None or term.attribute in self._terms:
                raise Unmodelled("invalid_key_condition")
            self._terms[term.attribute] = term, Condition(part)

    def bind(self, values: Item, keys: KeySchema) -> tuple[Key, Callable[[Item], bool] | None, Bounds]:
        """The partition, the test of the sort key, and bounds that enclose all that passes it.

        The terms must cover the key from the left, and only the last, on a sort attribute, may be a range.
        """
        count = len(self._terms)
        if not keys.hash_size <= count <= len(keys.attributes):
            raise Unmodelled("invalid_key_condition")
        fixed: list[Scalar] = []
        tests, (low, high) = [], UNBOUNDED
        for place, (name, type_) in enumerate(keys.attributes[:count], 1):
            if name not in self._terms:
                raise Unmodelled("invalid_key_condition")
            term, condition = self._terms[name]
            operand = values[term.placeholders[0]]
            if type_ not in operand or (term.op != "=" and (place < count or place <= keys.hash_size)):
                raise Unmodelled("invalid_key_condition")
            if term.op == "=":
                fixed.append(scalar(operand, type_))
            else:
                low, high = _bounds(term.op, [scalar(values[placeholder], type_) for placeholder in term.placeholders])
            if place > keys.hash_size:
                tests.append(condition.bind(values))
        if not tests:
            return tuple(fixed), None, UNBOUNDED
        prefix = tuple(fixed[keys.hash_size :])
        in_range = tests[0] if len(tests) == 1 else lambda item: all(test(item) for test in tests)
        return tuple(fixed[: keys.hash_size]), in_range, (prefix + low, prefix + high)


def _bounds(op: str, operands: list[Any]) -> Bounds:
    first, last = operands[0], operands[-1]
    if op == "begins_with":
        last += _LAST_SUFFIX[type(first)]
    return () if op[0] == "<" else (first,), () if op[0] == ">" else (last,)


KEY_CONDITIONS = Compiler("condition", KeyCondition)
