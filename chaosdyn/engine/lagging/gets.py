"""Reads of single items, in all their forms, from a table that lags."""

from chaosdyn.dynamo.actions import Action, StaleRow
from chaosdyn.dynamo.replies import Reply
from chaosdyn.dynamo.values import Item, Json, Key
from chaosdyn.engine.exchange import Exchange
from chaosdyn.engine.lagging.item_reads import read_items
from chaosdyn.engine.lagging.rewriting import rewritten
from chaosdyn.engine.lagging.showing import show_row
from chaosdyn.engine.lagging.table_lag import TableLag
from chaosdyn.lag.sight import Sight


async def overlay_gets(exchange: Exchange, state: TableLag, actions: list[Action], reply: Reply) -> Reply:
    """For the answered, eventually consistent Gets of one table. Raises Unmodelled."""
    sight = state.sight(exchange, actions[0])
    held = [action for action in actions if sight.hold_of(action.key or ()) is not None]
    if not held:
        return reply
    payload = reply.payload()
    changes: Json
    match exchange.call.operation:
        case "GetItem":
            changes = {"Item": _seen(held[0], sight, payload.get("Item"))}
        case "ExecuteStatement":
            item = _seen(held[0], sight, next(iter(payload.get("Items") or ()), None))
            changes = {"Items": [] if item is None else [item]}
        case "BatchExecuteStatement":
            answers = zip(exchange.call.actions, payload["Responses"], strict=True)
            changes = {"Responses": [_answer(a, sight, answer) if a in held else answer for a, answer in answers]}
        case _:
            return await _overlay_batch(exchange, state, actions, reply)
    return rewritten(reply, changes) if any(action.stale for action in held) else reply


def _answer(action: Action, sight: Sight, answer: Json) -> Json:
    item = _seen(action, sight, answer.get("Item"))
    return {name: value for name, value in (answer | {"Item": item}).items() if value is not None}


async def _overlay_batch(exchange: Exchange, state: TableLag, actions: list[Action], reply: Reply) -> Reply:
    first, responses = actions[0], reply.payload().get("Responses") or {}
    assert first.table is not None
    section = first.table_name if first.table_name in responses else first.reference
    fresh: dict[Key | None, Item | None] = {}
    projected = first.read().project is not None
    if projected:
        # Projected rows may not say which key they belong to.
        async for items in read_items(exchange, actions, "page"):
            fresh |= {key: show_row(first, item) for key, item in items.items()}
        await state.landed(exchange)
    else:
        fresh = {first.table.keys.key_of(item): item for item in responses.get(section) or ()}
    sight = state.sight(exchange, first)
    seen = [item for action in actions if (item := _seen(action, sight, fresh.get(action.key))) is not None]
    if not projected and not any(action.stale for action in actions):
        return reply
    return rewritten(reply, {"Responses": responses | {section: seen}})


def _seen(action: Action, sight: Sight, fresh: Item | None) -> Item | None:
    hold = sight.hold_of(action.key or ())
    if hold is None:
        return fresh
    served = show_row(action, hold.entry.item())
    if served != fresh:
        action.stale = [StaleRow(hold.entry.key, served, fresh)]
    return served
