"""What a WHERE clause says about keys, and so which items a statement has to look at."""

from typing import NamedTuple

from chaosdyn.dynamo.expressions.data import elements
from chaosdyn.dynamo.expressions.key_conditions import KeyTerm, key_term
from chaosdyn.dynamo.expressions.tree import Node, terms_of
from chaosdyn.dynamo.schema import KeySchema
from chaosdyn.dynamo.values import Item, Scalar, Value, scalar


class Partition(NamedTuple):
    value: Value
    terms: list[KeyTerm]  # tests that every wanted item in it passes


class Where:
    def __init__(self, tree: Node) -> None:
        self.tree = tree
        self.size = len(parts := terms_of("and", tree))
        self._terms = [term for part in parts if (term := key_term(part))]
        self._equal = {term.attribute: term.placeholders[0] for term in self._terms if term.op == "="}
        self._lists = {
            args[1].args[0]: args[0].args[0]
            for op, args in parts
            if op == "contains" and args[0].op == "value" and args[1].op == "path" and len(args[1].args) == 1
        }
        self._choices = [[Where(option) for option in part.args] for part in parts if part.op == "or"]
        self.has_choices = bool(self._choices)

    def key(self, keys: KeySchema, values: Item) -> Item | None:
        """The one item that it is about, if it has an equality on every key attribute."""
        key = {name: values[self._equal[name]] for name, _ in keys.attributes if name in self._equal}
        return key if len(key) == len(keys.attributes) else None

    def partitions(self, name: str, type_: str, values: Item) -> dict[Scalar, Partition] | None:
        """The only partitions that can hold a match, in the order written. None if any can."""
        if name in self._equal or name in self._lists:
            wanted = [values[self._equal[name]]] if name in self._equal else elements(values[self._lists[name]])
            return {scalar(value, type_): Partition(value, self._terms) for value in wanted}
        for options in self._choices:
            if (found := _union([option.partitions(name, type_, values) for option in options])) is not None:
                return {key: Partition(value, self._terms + terms) for key, (value, terms) in found.items()}
        return None


def _union(options: list[dict[Scalar, Partition] | None]) -> dict[Scalar, Partition] | None:
    union: dict[Scalar, Partition] = {}
    for option in options:
        if option is None:
            return None
        for key, partition in option.items():
            union[key] = Partition(partition.value, []) if key in union else partition
    return union


def sort_range(terms: list[KeyTerm], name: str, type_: str, values: Item) -> tuple[KeyTerm | None, int]:
    """One test of the sort key that lets all matches through, and how many of the terms it makes needless."""
    terms = [term for term in terms if term.attribute == name]
    if not terms:
        return None, 0
    by_op = {term.op: term for term in terms}
    for op in ("=", "between", "begins_with"):
        if op in by_op:
            return by_op[op], 1
    lower, upper = by_op.get(">=") or by_op.get(">"), by_op.get("<=") or by_op.get("<")
    if lower and upper:
        bounds = lower.placeholders + upper.placeholders
        low, high = (scalar(values[bound], type_) for bound in bounds)
        if low <= high:  # type: ignore[operator]
            return KeyTerm(name, "between", bounds), (lower.op == ">=") + (upper.op == "<=")
    return terms[0], 1
