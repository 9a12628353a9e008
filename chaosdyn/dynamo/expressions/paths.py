"""Document paths: following one, and merging several."""

from collections.abc import Callable, Iterable
from typing import Any

from chaosdyn.dynamo.expressions.tree import Path
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Value

type Branches = dict[Any, Any]  # from a step to further Branches, or to the leaf that ends a path


def getter(path: Path) -> Callable[[Item], Value | None]:
    name, *rest = path
    if not rest:
        return lambda item: item.get(name)

    def get(item: Item) -> Value | None:
        value = item.get(name)
        for step in rest:
            if value is None:
                break
            if type(step) is str:
                value = value["M"].get(step) if "M" in value else None
            else:
                value = value["L"][step] if "L" in value and step < len(value["L"]) else None
        return value

    return get


def merged(leaves: Iterable[tuple[Path, object]]) -> Branches:
    """DynamoDB refuses paths of which one holds another, or that take one value for both a map and a list."""
    root: Branches = {}
    for path, leaf in leaves:
        branches = root
        for depth, step in enumerate(path, 1):
            if type(branches) is not dict or type(next(iter(branches), step)) is not type(step):
                raise Unmodelled("invalid_expression")
            if depth < len(path):
                branches = branches.setdefault(step, {})
            elif step in branches:
                raise Unmodelled("invalid_expression")
            else:
                branches[step] = leaf
    return root


def is_list(branches: Branches) -> bool:
    return type(next(iter(branches))) is int
