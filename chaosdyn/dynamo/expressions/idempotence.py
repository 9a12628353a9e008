"""Whether applying an update a second time can change the item again.

It can if it adds to a number or a list, removes a list's element (the next one moves into its place), or reads what
it also writes. Setting a list's element counts as idempotent, although it appends when the list is too short: that
depends on the item, and an update that is wrongly blamed would fail someone's run.
"""

from collections.abc import Callable, Iterator, Sequence

from chaosdyn.dynamo.expressions.data import number
from chaosdyn.dynamo.expressions.tree import Node, Path, walk
from chaosdyn.dynamo.values import Value


def cumulative_operands(actions: Sequence[Node]) -> list[str] | None:
    """The placeholders whose values pile up: the update is idempotent if all are neutral. None if it never is."""
    removed = {action.args[0].args for action in actions if action.op == "remove"}
    assignments = [action.args for action in actions if action.op == "set"]
    gone = {path for path in removed if type(path[-1]) is str}
    if any(gone & _prefixes(path) for _, source in assignments for path in _required(source)):
        return []  # a rename: the second attempt finds nothing to read, and fails
    if len(gone) < len(removed):
        return None
    written = {args[0].args for op, args in actions if op != "set" or args[0] != args[1]}
    affected = {prefix for path in written for prefix in _prefixes(path)}

    def is_steady(tree: Node) -> bool:
        paths = (part.args for part in walk(tree) if part.op == "path")
        return not any(path in affected or written & _prefixes(path) for path in paths)

    operands = [action.args[1].args[0] for action in actions if action.op == "add"]
    for target, source in assignments:
        if (more := _piling_up(source, target, is_steady)) is None:
            return None
        operands += more
    return operands


def is_neutral(value: Value) -> bool:
    """Whether adding it again changes nothing: zero, an empty list, or any set."""
    return not number(value) if "N" in value else not value.get("L")


def _prefixes(path: Path) -> set[Path]:
    return {path[:length] for length in range(1, len(path) + 1)}


def _required(source: Node) -> Iterator[Path]:
    if source.op == "path":
        yield source.args
    elif source.op not in ("value", "if_not_exists"):
        for operand in source.args:
            yield from _required(operand)


def _piling_up(source: Node, target: Node, is_steady: Callable[[Node], bool]) -> list[str] | None:
    op, args = source
    if source == target or is_steady(source) or (op == "if_not_exists" and args[0] == target):
        return []
    if op == "path":
        return None
    if op == "if_not_exists":
        return _piling_up(args[1], target, is_steady) if is_steady(args[0]) else None
    for base, step in (args,) if op == "-" else (args, args[::-1]):
        if step.op == "value" and (rest := _piling_up(base, target, is_steady)) is not None:
            return [*rest, step.args[0]]
    return None
