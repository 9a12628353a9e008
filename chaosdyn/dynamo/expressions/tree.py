"""The tree that every form of expression becomes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from chaosdyn.dynamo.unmodelled import Unmodelled

type Path = tuple[Any, ...]  # an attribute's name, then map keys (str) and list positions (int)

MAX_NESTING = 32  # DynamoDB's limit, on values and on paths
MAX_TREE_DEPTH = 100  # ours: it keeps every recursion over a tree far from Python's limit


class Node(NamedTuple):
    """`op` is an operator or function as DynamoDB spells it, with nodes as `args`, or one of two leaves.

    A "path" has its steps as `args`, and a "value" its placeholder.
    """

    op: str
    args: tuple[Any, ...]


def node(op: str, *args: Any) -> Node:
    return Node(op, args)


def joined(op: str, terms: Sequence[Node]) -> Node:
    """An "and" or an "or", kept flat: builders such as boto3's nest one pair of parentheses for each term."""
    if len(terms) == 1:
        return terms[0]
    return Node(op, tuple([part for term in terms for part in terms_of(op, term)]))


def terms_of(op: str, tree: Node) -> tuple[Node, ...]:
    return tree.args if tree.op == op else (tree,)


def walk(tree: Node) -> Iterator[Node]:
    """Every node, level by level. Raises Unmodelled for a tree too deep to recurse over."""
    level = [tree]
    for _ in range(MAX_TREE_DEPTH):
        yield from level
        level = [arg for parent in level for arg in parent.args if type(arg) is Node]
        if not level:
            return
    raise Unmodelled("nested_too_deep")


def rewritten(tree: Node, replace: Callable[[Node], Node | None]) -> Node:
    """A copy with the outermost nodes for which `replace` has an answer replaced."""
    return replace(tree) or Node(tree.op, tuple([rewritten(a, replace) if type(a) is Node else a for a in tree.args]))


def placeholders(tree: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.args[0] for part in walk(tree) if part.op == "value"))


def path_of(tree: Node) -> Path:
    if tree.op != "path":
        raise Unmodelled("invalid_expression")
    return tree.args
