"""The real engine in front of a small table in memory, whose order and timing a test decides."""

import asyncio
import json

from chaosdyn.dynamo.calls import Call, Caller
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.replies import SERVICE, Reply
from chaosdyn.dynamo.schema import Table
from chaosdyn.engine.engine import Engine
from chaosdyn.lag.layout import Layout
from chaosdyn.lag.orders import HASHED
from chaosdyn.policy.schema import Policy
from tests.support.tables import described, item

INDEXES = {"ByG": "g", "Sorted": "g r:N"}


def query(g="a", index="ByG", **params):
    values = {":g": {"S": g}} | params.pop("values", {})
    condition = {"KeyConditionExpression": "g = :g", "ExpressionAttributeValues": values}
    return {"TableName": "T", "IndexName": index} | condition | params


class Bench:
    """Table T has the key `pk`. Replace `before` and `after` to act, wait or fail around each upstream call."""

    def __init__(self, order=HASHED, can_edit=True, **policy):
        self.engine = Engine(Policy(**policy))
        self.engine.clock.set_manual(True)
        self.order, self.can_edit = order, can_edit
        self.description = described(gsis=INDEXES)
        self.table = Table.parse(self.description)
        self.items = {}
        self.history = {}  # every version of each key, from before its first write on
        self.upstream_calls = []
        self.most_batch_keys = 100
        self.last = None  # the latest event

    async def before(self, operation, params, own):
        """May return a Reply to give in place of carrying out the call."""

    async def after(self, operation, params, own):
        pass

    def store(self, *rows):
        for row in rows:
            self.items[(row["pk"]["S"],)] = row

    async def send(self, operation, client="", **params):
        call = Call(operation, json.dumps(params).encode(), Caller(client=client))
        self.last = await self.engine.run(call, _Upstream(self, operation))
        assert ("T", "internal_error") not in self.last.unmodelled
        return self.last

    def __call__(self, operation, **params):
        self.upstream_calls.clear()
        return asyncio.run(self.send(operation, **params)).reply.payload()

    def put(self, pk, client="", **attributes):
        self("PutItem", client=client, TableName="T", Item=item(pk=pk, **attributes))
        return self.last

    def found(self, g="a", **params):
        return sorted(row["pk"]["S"] for row in self("Query", **query(g, **params))["Items"])

    def held(self):
        return {view.index_name: view.held_writes for view in self.engine.lagging.status() if view.held_writes}

    def answer(self, operation, body):
        if operation == "DescribeTable":
            return Reply.of({"Table": self.description})
        actions = Call(operation, body, Caller()).actions
        for action in actions:
            action.bind(self.table)
        first = actions[0]
        if first.kind.is_paged:
            return Reply.of(self._page(first))
        if operation == "GetItem":
            return Reply.of({"Item": self.items[first.key]} if first.key in self.items else {})
        if operation == "BatchGetItem":
            now, later = actions[: self.most_batch_keys], actions[self.most_batch_keys :]
            left = {"T": {"Keys": [action.params["Key"] for action in later]}} if later else {}
            rows = [self.items[action.key] for action in now if action.key in self.items]
            return Reply.of({"Responses": {"T": rows}, "UnprocessedKeys": left})
        for action in actions:
            write, old = action.write(), self.items.get(action.key)
            if write.condition and not write.condition(old or {}):
                return Reply.error(SERVICE + "ConditionalCheckFailedException", "The conditional request failed")
            self.history.setdefault(action.key, [old]).append(new := write.apply(old))
            self.items.pop(action.key, None)
            self.store(*filter(None, [new]))
        return Reply.of({})

    def _page(self, action):
        read, layout = action.read(), Layout(self.table, action.index)
        ranker = self.order.query if action.kind is Kind.QUERY else self.order.scan

        def rank(row):
            return ranker(layout, layout.place_of(row))

        def wanted(row):
            return (
                (place := layout.keys.key_of(row))
                and read.partition in (None, place[:1])
                and (not read.in_range or read.in_range(row))
                and (not read.segment or self.order.segment(layout, place, read.segment[1]) == read.segment[0])
                and (not read.start or (rank(row) > rank(read.start) if read.forward else rank(row) < rank(read.start)))
            )

        rows = sorted(filter(wanted, self.items.values()), key=rank, reverse=not read.forward)[: read.limit]
        shown = [read.project(row) if read.project else row for row in rows if not read.passes or read.passes(row)]
        page = {"Items": shown, "Count": len(shown), "ScannedCount": len(rows)}
        if read.select == "COUNT":
            del page["Items"]
        if action.statement:
            return {"Items": shown} | ({"NextToken": "theirs"} if len(rows) == read.limit else {})
        return page | ({"LastEvaluatedKey": layout.cursor_of(rows[-1])} if len(rows) == read.limit else {})


class _Upstream:
    def __init__(self, bench, operation):
        self._bench, self._operation, self.can_edit = bench, operation, bench.can_edit

    async def forward(self, body):
        return await self._send(self._operation, body, own=False)

    async def read(self, operation, body):
        return await self._send(operation, body, own=True)

    async def _send(self, operation, body, own):
        bench, params = self._bench, json.loads(body)
        if operation == "DescribeTable":
            return bench.answer(operation, body)
        bench.upstream_calls.append(operation)
        reply = await bench.before(operation, params, own) or bench.answer(operation, body)
        await bench.after(operation, params, own)
        return reply
