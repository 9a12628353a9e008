"""Finds each clause of a request, in whichever form it came: an expression, a legacy parameter or PartiQL.

Everything here raises Unmodelled, or one of MALFORMED.
"""

from collections.abc import Callable
from typing import Any

from chaosdyn.dynamo.expressions import legacy
from chaosdyn.dynamo.expressions.conditions import CONDITIONS
from chaosdyn.dynamo.expressions.key_conditions import KEY_CONDITIONS, KeyCondition
from chaosdyn.dynamo.expressions.projections import PROJECTIONS, Projection
from chaosdyn.dynamo.expressions.tree import Node
from chaosdyn.dynamo.expressions.updates import UPDATES, Update
from chaosdyn.dynamo.values import Item, Json


class Translation(dict[str, Any]):
    """The classic request that addresses the same items as a PartiQL statement, with the rest of it alongside.

    Classic parameters can't say all that a statement can: a filter on a key or on a Get, or flattened paths. So the
    dictionary holds only table, key, item, key condition, direction and limit. A copy of it loses the rest.
    """

    operands: Item  # the values of the trees' placeholders
    condition: Node | None = None  # a write's condition, or a read's filter
    changes: Node | None = None
    columns: Node | None = None
    queries: tuple[Json, ...] = ()


def condition(params: Json, expression: str, legacy_name: str) -> Callable[[Item], bool] | None:
    if (text := params.get(expression)) is not None:
        return CONDITIONS.from_text(text, params).bind(_values(params))
    if tests := params.get(legacy_name):
        tree, values = legacy.condition(tests, params.get("ConditionalOperator"))
        return CONDITIONS.from_tree(tree).bind(values)
    if type(params) is Translation and params.condition:
        return CONDITIONS.from_tree(params.condition).bind(params.operands)
    return None


def key_condition(params: Json) -> tuple[KeyCondition, Item]:
    if (text := params.get("KeyConditionExpression")) is not None:
        return KEY_CONDITIONS.from_text(text, params), _values(params)
    tree, values = legacy.condition(params["KeyConditions"])
    return KEY_CONDITIONS.from_tree(tree), values


def projection(params: Json) -> Projection | None:
    if (text := params.get("ProjectionExpression")) is not None:
        return PROJECTIONS.from_text(text, params)
    if names := params.get("AttributesToGet"):
        return PROJECTIONS.from_tree(legacy.projection(names))
    if type(params) is Translation and params.columns:
        return PROJECTIONS.from_tree(params.columns)
    return None


def update(params: Json) -> tuple[Update, Item]:
    if (text := params.get("UpdateExpression")) is not None:
        return UPDATES.from_text(text, params), _values(params)
    if type(params) is Translation and params.changes:
        return UPDATES.from_tree(params.changes), params.operands
    tree, values = legacy.update(params.get("AttributeUpdates") or {})
    return UPDATES.from_tree(tree), values


def _values(params: Json) -> Item:
    return params.get("ExpressionAttributeValues") or {}
