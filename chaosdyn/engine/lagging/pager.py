"""Gets one page as a lagging view would give it: fetches rows, merges, and makes sure of the order."""

from chaosdyn.dynamo.actions import Action, StaleRow
from chaosdyn.dynamo.reads import Read, unfiltered
from chaosdyn.dynamo.replies import Reply
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Json
from chaosdyn.engine.exchange import Exchange
from chaosdyn.engine.lagging.table_lag import TableLag
from chaosdyn.lag.layout import Place
from chaosdyn.lag.merge import PAGE_BYTES, Cut, Page, merge
from chaosdyn.lag.orders import HASHED, MINISTACK, MOTO, ORDERS, Order
from chaosdyn.lag.sight import Sight
from chaosdyn.lag.walk import Walk, WrongOrder

# Where held rows fill megabytes on end, the page comes back short after this many fetches, with its cursor.
MOST_FETCHES = 4
MOST_PROBES = 3
_MOST_LIMIT = 2**31 - 1


def likeliest_order(reply: Reply) -> Order:
    """A few rows often fit every order, so the one to try first is that of the backend that the reply looks like."""
    for name, value in reply.headers:
        if name.lower() == b"server" and b"Werkzeug" in value:
            return MOTO
        if name.lower() == b"x-amz-id-2":
            return MINISTACK
    return HASHED


class Pager:
    """`read` and `params` say which rows to walk, and the action's own read how its caller is shown them."""

    def __init__(
        self, exchange: Exchange, state: TableLag, action: Action, read: Read, params: Json, reply: Reply
    ) -> None:
        assert action.table is not None
        self._exchange, self._state = exchange, state
        self._action, self._read, self._params = action, read, params
        self._lane = state.lane(action.table, action.index)
        way = "query" if read.partition is not None else "scan" if read.segment is None else "segment"
        if way not in self._lane.orders:
            likeliest = likeliest_order(reply)
            self._lane.orders[way] = sorted(ORDERS, key=lambda order: order is not likeliest)
        self._orders = self._lane.orders[way]
        index, shown = action.index, action.read()
        # A local index reaches back into the table for attributes that it doesn't project.
        self._from_table = (
            index is not None
            and not index.is_global
            and index.projected is not None
            and bool(shown.passes or shown.project or shown.select == "ALL_ATTRIBUTES")
        )
        self.fetched: list[Item] | None = None
        self.end: Item | None = None  # the backend's cursor after `fetched`

    def start_from(self, payload: Json) -> bool:
        """Takes the rows of the forwarded reply, unless a filter, projection or count has hidden any of them."""
        read, items = self._read, payload.get("Items")
        filtered = read.passes is not None and payload.get("Count") != payload.get("ScannedCount")
        if items is None or filtered or read.project is not None or self._from_table:
            return False
        self.fetched, self.end = items, payload.get("LastEvaluatedKey")
        return True

    def could_differ(self) -> bool:
        """Whether any held key might touch the page, judged without seeing its rows."""
        sight = self._sight()
        if not sight:
            return False
        walk = Walk(self._read, self._lane.layout, self._orders[0] if self._orders else MINISTACK)
        return bool(self._state.keys_reaching(sight, self._read.partition)) or walk.has_ghosts(sight)

    async def page(self, room: int = PAGE_BYTES) -> Page:
        """Raises Unmodelled."""
        doubts: list[tuple[Place, Place | None, Place | None]] = []
        while True:
            page, order = await self._fill(room)
            if page.unproven is None or order is None:
                return page
            ghost, expected = page.unproven
            walk = Walk(self._read, self._lane.layout, order)
            payload = await self._ask(walk.layout.cursor_of(page.rows[-1]), 1, "probe")
            found = next(map(walk.place_of, payload.get("Items") or ()), None)
            if found == expected:
                return page
            # A row from before the ghost disproves the order. Any other surprise may be a write that has come
            # since the fetch, and counts only if it happens again.
            doubt = ghost, expected, found
            if doubt in doubts or (found is not None and not walk.precedes(walk.rank(ghost), walk.rank(found))):
                self._rule_out(order)
            elif len(doubts) + 1 < MOST_PROBES:
                doubts.append(doubt)
                self.fetched = None
            else:
                return page

    def cursor(self, page: Page) -> Item | None:
        return self._lane.layout.cursor_of(page.rows[-1]) if page.full else self.end

    def shown(self, page: Page) -> list[Item]:
        """The rows as the caller gets them. Those that lag has changed are noted on the action."""
        stale = []
        for key in dict.fromkeys((*page.served, *page.hidden)):
            served, fresh = self._show(page.served.get(key)), self._show(page.fresh.get(key))
            counted_alike = self._read.select == "COUNT" and (served is None) == (fresh is None)
            if served != fresh and not counted_alike:
                stale.append(StaleRow(key, served, fresh))
        if stale:
            self._action.stale = (self._action.stale or []) + stale
        read = self._action.read()
        if read.passes is None and read.project is None:
            return page.rows
        return [shown for row in page.rows if (shown := self._show(row)) is not None]

    def _show(self, row: Item | None) -> Item | None:
        read, index = self._action.read(), self._action.index
        if row is None or (read.passes is not None and not read.passes(row)):
            return None
        if read.project is not None:
            return read.project(row)
        return index.project(row) if index and self._from_table and read.select != "ALL_ATTRIBUTES" else row

    def _shape(self, snapshot: Item) -> Item:
        index = self._action.index
        return snapshot if index is None or self._from_table else index.project(snapshot)

    def _sight(self) -> Sight:
        return Sight() if self._read.consistent else self._state.sight(self._exchange, self._action)

    async def _fill(self, room: int) -> tuple[Page, Order | None]:
        as_forwarded = self.fetched is not None
        if not as_forwarded:
            self.fetched, self.end = [], self._read.start
            await self._fetch()
        for _ in range(MOST_FETCHES - 1):
            page, order = self._merge(room)
            if page.full or self.end is None or (as_forwarded and not page.touched):
                return page, order
            as_forwarded = False
            await self._fetch()
        return self._merge(room)

    async def _fetch(self) -> None:
        limit = self._read.limit
        if limit is not None:
            limit = min(limit + self._state.keys_reaching(self._sight(), self._read.partition), _MOST_LIMIT)
        payload = await self._ask(self.end, limit, "page")
        self.fetched = [*(self.fetched or ()), *(payload.get("Items") or ())]
        self.end = payload.get("LastEvaluatedKey")
        await self._state.landed(self._exchange)

    async def _ask(self, start: Item | None, limit: int | None, purpose: str) -> Json:
        params = unfiltered(self._params)
        select = "ALL_ATTRIBUTES" if self._from_table else None
        params |= {"ExclusiveStartKey": start, "Limit": limit, "Select": select, "ReturnConsumedCapacity": None}
        operation = "Scan" if self._read.partition is None else "Query"
        given = {name: value for name, value in params.items() if value is not None}
        return await self._exchange.read(operation, given, self._state.name, purpose)

    def _merge(self, room: int) -> tuple[Page, Order | None]:
        sight, read, layout, fetched = self._sight(), self._read, self._lane.layout, self.fetched or []
        while self._orders:
            order = self._orders[0]
            try:
                return merge(
                    sight, Walk(read, layout, order), fetched, self.end, Cut(read.limit, room), self._shape
                ), order
            except WrongOrder:
                self._rule_out(order)
        # With no order known, ghosts can be served only where no cursor comes before or after them.
        walk = Walk(read, layout, MINISTACK)
        if not walk.has_ghosts(sight):
            return merge(sight, walk, fetched, self.end, Cut(read.limit, room), self._shape), None
        if read.start is None and read.segment is None:
            cut = Cut(read.limit and read.limit + 1, room)
            page = merge(sight, walk, fetched, None, cut, self._shape, guarded=False)
            if not page.full and self.end is None:
                return page, None
        raise Unmodelled("unknown_order")

    def _rule_out(self, order: Order) -> None:
        if order in self._orders:
            self._orders.remove(order)
            for view in self._lane.views.values():
                view.forget_rankings()
