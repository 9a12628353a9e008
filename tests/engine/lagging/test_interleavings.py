"""The interleaving simulator: writers, readers, releases and mishaps race through the real engine.

Every upstream call stalls for a seeded number of turns before and after it takes effect. Afterwards the reads
are held against the backend's history.
"""

import asyncio
import itertools
from random import Random
from typing import NamedTuple

import pytest

from chaosdyn.dynamo.replies import SERVICE, Reply
from chaosdyn.engine.lagging.table_lag import TableLag
from chaosdyn.engine.upstream import UpstreamError
from chaosdyn.lag.log import WriteLog
from chaosdyn.lag.view import View
from tests.support.memory_backend import Bench, query
from tests.support.tables import item

KEYS = ("k1", "k2")
SPREAD = {"min": "0s", "max": "6s"}
SCENARIOS = {
    "every write held": {"lag": [{"delay": SPREAD}]},
    "half held": {"lag": [{"delay": SPREAD, "rate": "50%"}]},
    "table and index": {"lag": [{"delay": "hold", "rate": "50%"}, {"reads": "table", "delay": SPREAD, "rate": "70%"}]},
    "one client": {"lag": [{"client": "c0", "delay": "hold"}, {"delay": SPREAD, "rate": "40%"}]},
    "queues": {"capacity": [{"scale": 0.002, "backlog": "30s"}]},
    "full log": {"lag": [{"delay": "hold"}], "limits": {"log_memory": "5KB"}},
}


class Sighting(NamedTuple):
    began: int
    ended: int
    reader: tuple[str, str]  # the client, and the view that it read
    key: str
    partition: str | None
    version: str | None  # None if the key was not in the answer
    versions_then: int


class Simulation:
    def __init__(self, policy, seed):
        self.rng, self.ticks, self.versions = Random(seed), itertools.count(), itertools.count()
        self.bench = Bench(**policy, seed=seed)
        self.bench.before, self.bench.after = self.before, self.after
        self.sightings = []
        for key in KEYS:
            self.bench.store(row := item(pk=key, g="a", v="first"))
            self.bench.history[(key,)] = [row]

    async def stall(self):
        for _ in range(self.rng.choice([0, 0, 1, 3, 12])):
            await asyncio.sleep(0)

    async def before(self, operation, params, own):
        await self.stall()
        if self.rng.random() < 0.03:
            return Reply.error(SERVICE + "ProvisionedThroughputExceededException", "throttled")
        return None

    async def after(self, operation, params, own):
        await self.stall()
        if not own and self.rng.random() < 0.05:
            raise UpstreamError("reply lost", sent=True)

    def some_write(self):
        def row(key):
            return item(pk=key, g=self.rng.choice("ab"), v=f"v{next(self.versions)}")

        put = {"TableName": "T", "Item": row(self.rng.choice(KEYS))}
        batch = {"RequestItems": {"T": [{"PutRequest": {"Item": row(key)}} for key in self.rng.sample(KEYS, 2)]}}
        return self.rng.choice(
            [
                *[("PutItem", put)] * 4,
                ("PutItem", put | {"ConditionExpression": "attribute_not_exists(pk)"}),
                ("DeleteItem", {"TableName": "T", "Key": item(pk=self.rng.choice(KEYS))}),
                ("BatchWriteItem", batch),
            ]
        )

    async def writer(self, client):
        for _ in range(4):
            operation, params = self.some_write()
            task = asyncio.create_task(self.bench.send(operation, client, **params))
            if self.rng.random() < 0.15:
                await self.stall()
                task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() or task.result()
            await self.stall()

    async def reader(self, client):
        for _ in range(7):
            key, partition = self.rng.choice(KEYS), self.rng.choice("ab")
            operation, params = self.rng.choice(
                [
                    ("Query", query(partition)),
                    ("Query", query(partition, ProjectionExpression="pk, v")),
                    ("Scan", {"TableName": "T", "IndexName": "ByG"}),
                    ("GetItem", {"TableName": "T", "Key": item(pk=key)}),
                ]
            )
            began = next(self.ticks)
            reply = (await self.bench.send(operation, client, **params)).reply
            ended, payload = next(self.ticks), reply.payload()
            if reply.status == 200:
                rows = payload.get("Items") or ([payload["Item"]] if "Item" in payload else [])
                versions = {row["pk"]["S"]: row["v"]["S"] for row in rows}
                assert len(versions) == len(rows), "a key came twice"
                reader, within = (client, params.get("IndexName", "")), partition if operation == "Query" else None
                for seen in [key] if operation == "GetItem" else KEYS:
                    known = len(self.bench.history[(seen,)])
                    self.sightings.append(Sighting(began, ended, reader, seen, within, versions.get(seen), known))

    async def operator(self):
        for _ in range(12):
            await self.stall()
            if self.rng.random() < 0.2:
                self.bench.engine.release()
            self.bench.engine.clock.advance(1)

    async def run(self):
        clients = ["c0", "c1", "c0"]
        await asyncio.gather(*map(self.writer, clients), *map(self.reader, clients), self.operator())

    def violation(self):
        """Gives each sighting the oldest version that fits it, and is no older than what earlier reads saw."""
        placed = []
        for sighting in sorted(self.sightings):
            same = ((s, version) for s, version in placed if (s.reader, s.key) == (sighting.reader, sighting.key))
            floor = max((version for s, version in same if s.ended < sighting.began), default=0)
            history = self.bench.history[(sighting.key,)]
            fitting = (at for at in range(floor, sighting.versions_then) if self.fits(history[at], sighting))
            if (version := next(fitting, None)) is None:
                return sighting, history
            placed.append((sighting, version))
        return None

    @staticmethod
    def fits(row, sighting):
        visible = row is not None and sighting.partition in (None, row["g"]["S"])
        return sighting.version == (row["v"]["S"] if visible else None)


def simulations(scenario, count):
    with asyncio.Runner() as runner:
        for seed in range(count):
            simulation = Simulation(SCENARIOS[scenario], seed)
            runner.run(simulation.run())
            yield simulation


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_read_is_a_real_version_and_none_goes_backwards(scenario):
    lagged = 0
    for simulation in simulations(scenario, 120):
        assert simulation.violation() is None
        engine = simulation.bench.engine
        lagged += bool(engine.release())
        assert engine.lagging.log_bytes == 0
    assert lagged > 20


async def _no_wait(state, exchange, keys=()):
    pass


def _undo_release(log, hold, remove=WriteLog.remove):
    """Undoes a release: the snapshot comes back, behind the newer ones."""
    was_held, row = hold.is_held, hold.entry.item()
    remove(log, hold)
    if was_held and hold.entry.key in hold.view.oldest and hold.entry.since:
        log.append(hold.entry.key, row, [hold.view], 0)


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (TableLag, "landed", _no_wait),
        (View, "note_version", lambda *_: None),
        (WriteLog, "remove", _undo_release),
    ],
    ids=["readers don't wait for snapshots in flight", "newer versions aren't tracked", "a release is undone"],
)
def test_the_simulator_catches_a_broken_log(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    assert any(simulation.violation() for simulation in simulations("half held", 400))
