"""The I/O of the short_page and empty_page faults."""

import orjson

from chaosdyn.dynamo.actions import Outcome
from chaosdyn.dynamo.calls import Call
from chaosdyn.dynamo.reads import unfiltered
from chaosdyn.dynamo.replies import Reply
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Json
from chaosdyn.engine.exchange import Exchange
from chaosdyn.engine.lagging import Lagging
from chaosdyn.faults.empty_page import cursors_before


def lower_limit(exchange: Exchange, limit: int) -> None:
    if exchange.upstream.can_edit:
        call = exchange.call
        call.actions[0].limit_to(limit)
        call.body = orjson.dumps(call.params)


async def short_page(exchange: Exchange, lagging: Lagging, reply: Reply, limit: int) -> Reply | None:
    """None if the results ended within the limit. Raises Unmodelled."""
    if not exchange.upstream.can_edit:
        reply = await _page(exchange, lagging, exchange.call.params | {"Limit": limit})
    elif len(reply.payload().get("Items", ())) > limit:
        # Some emulators ignore a statement's Limit.
        reply = await lagging.page_select(exchange, exchange.call.actions[0], reply)
    return reply if reply.payload().keys() & {"LastEvaluatedKey", "NextToken"} else None


async def empty_page(exchange: Exchange, lagging: Lagging, reply: Reply) -> Reply | None:
    """None at the end of the results, and right after an empty page, so that paging ends. Raises Unmodelled."""
    (action,) = exchange.call.actions
    start = action.read().start
    entry = await _entry_after(exchange, lagging, start)
    if entry is None:
        return None
    cursors = cursors_before(entry, action)
    if start in cursors:
        return None
    for cursor in cursors:
        try:
            if await _entry_after(exchange, lagging, cursor) != entry:
                continue
        except Unmodelled:
            continue  # the backend refuses a cursor outside the key condition or the segment
        action.stale = None
        page = {"Count": 0, "ScannedCount": 0, "LastEvaluatedKey": cursor}
        return Reply.of(reply.payload() | page | ({"Items": []} if "Items" in reply.payload() else {}))
    raise Unmodelled("no_cursor_for_empty_page")


async def _entry_after(exchange: Exchange, lagging: Lagging, cursor: Item | None) -> Item | None:
    params = unfiltered(exchange.call.params) | {"Limit": 1} | ({"ExclusiveStartKey": cursor} if cursor else {})
    items: list[Item] = (await _page(exchange, lagging, params)).payload().get("Items") or []
    return items[0] if items else None


async def _page(exchange: Exchange, lagging: Lagging, params: Json) -> Reply:
    """A variant of the caller's read, as that caller would see it, held writes included."""
    (action,) = exchange.call.actions
    assert action.table is not None
    variant = Call(exchange.call.operation, orjson.dumps(params), exchange.call.caller)
    variant.actions[0].bind(action.table)
    variant.actions[0].outcome = Outcome.DONE
    reply = Reply.of(await exchange.read(variant.operation, params, action.table_name, "page_fault"))
    return await lagging.overlay(exchange.about(variant), reply)
