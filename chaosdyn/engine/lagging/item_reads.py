"""The proxy's own reads of whole items."""

from collections.abc import AsyncIterator

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Key
from chaosdyn.engine.exchange import Exchange


def key_item(action: Action) -> Item:
    assert action.table is not None
    source = action.key_source or {}
    return {name: source[name] for name, _ in action.table.keys.attributes}


async def read_item(exchange: Exchange, action: Action, purpose: str) -> Item | None:
    params = {"TableName": action.reference, "Key": key_item(action), "ConsistentRead": True}
    return (await exchange.read("GetItem", params, action.table_name, purpose)).get("Item")


async def read_items(exchange: Exchange, actions: list[Action], purpose: str) -> AsyncIterator[dict[Key, Item | None]]:
    """The items of up to 100 actions on one table, as each round trip brings them. Raises Unmodelled."""
    first = actions[0]
    assert first.table is not None
    key_of = first.table.keys.key_of
    wanted = {action.key: key_item(action) for action in actions if action.key is not None}
    while wanted:
        params = {"RequestItems": {first.reference: {"Keys": list(wanted.values()), "ConsistentRead": True}}}
        payload = await exchange.read("BatchGetItem", params, first.table_name, purpose)
        found = {key_of(item): item for items in (payload.get("Responses") or {}).values() for item in items}
        left = {key_of(key) for part in (payload.get("UnprocessedKeys") or {}).values() for key in part["Keys"]}
        answered = {key: found.get(key) for key in wanted if key not in left}
        if not answered:
            raise Unmodelled("read_throttled")
        wanted = {key: item for key, item in wanted.items() if key in left}
        yield answered
