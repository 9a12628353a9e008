"""A statement's literals and parameters, lifted out of its trees to become their values."""

from collections.abc import Callable, Iterable

from chaosdyn.dynamo.expressions.data import SCALARS
from chaosdyn.dynamo.expressions.tree import MAX_NESTING, Node, node, rewritten, walk
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Value

type Template = Callable[[list[Value]], Value]

_LITERALS = frozenset(("?", "scalar", "list", "map", "bag"))


class Literals:
    def __init__(self, trees: Iterable[Node]) -> None:
        offsets = sorted(part.args[0] for tree in trees for part in walk(tree) if part.op == "?")
        self._numbers = {offset: number for number, offset in enumerate(offsets)}
        self._templates: dict[str, Template] = {}

    def lift(self, tree: Node) -> Node:
        return rewritten(tree, self._placeholder)

    def values(self, parameters: list[Value]) -> Item:
        """Raises one of MALFORMED."""
        return {placeholder: fill(parameters) for placeholder, fill in self._templates.items()}

    def _placeholder(self, tree: Node) -> Node | None:
        if tree.op not in _LITERALS:
            return None
        placeholder = f":{len(self._templates)}"
        self._templates[placeholder] = self._template(tree, 0)
        return node("value", placeholder)

    def _template(self, tree: Node, depth: int) -> Template:
        op, args = tree
        if op == "?":
            number = self._numbers[args[0]]
            return lambda parameters: parameters[number]
        if op == "scalar":
            type_, content = args
            return lambda parameters: {type_: content}
        if depth > MAX_NESTING:  # one more than a value may have, as an INSERT's item is a map too
            raise Unmodelled("nested_too_deep")
        collect, parts = _COLLECTIONS[op], [self._template(part, depth + 1) for part in args]
        return lambda parameters: collect([fill(parameters) for fill in parts])


def _map(names_and_values: list[Value]) -> Value:
    names = [name["S"] for name in names_and_values[::2]]
    return {"M": dict(zip(names, names_and_values[1::2], strict=True))}


def _set(members: list[Value]) -> Value:
    (type_,) = members[0]
    if type_ not in SCALARS:
        raise TypeError(type_)
    return {f"{type_}S": [member[type_] for member in members]}


_COLLECTIONS: dict[str, Callable[[list[Value]], Value]] = {
    "list": lambda elements: {"L": elements},
    "map": _map,
    "bag": _set,
}
