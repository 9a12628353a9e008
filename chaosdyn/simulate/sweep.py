"""Tries shard counts under many seeds, since whether a few keys share a partition is down to their hashes."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from chaosdyn.capacity.bucket import WINDOW
from chaosdyn.capacity.table import TableCapacity
from chaosdyn.dynamo.schema import Table
from chaosdyn.simulate.demand import Demand, demands, hottest_attribute
from chaosdyn.simulate.flow import Bottleneck, Flow
from chaosdyn.simulate.workload import MOST_SHARDS, Shards, Workload

type Phase = Literal["launch_day", "after_splits"]

PHASES: tuple[Phase, ...] = ("launch_day", "after_splits")
LADDER = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 100, 200, 500, MOST_SHARDS)

_MOST_STEPS = 1000


class Trial(NamedTuple):
    """One shard count. For each phase, what stopped it under each seed, or None where it held."""

    shards: int
    stopped_by: dict[Phase, list[Bottleneck | None]]

    def share(self, phase: Phase) -> float:
        return self.stopped_by[phase].count(None) / len(self.stopped_by[phase])


class Sweep:
    def __init__(self, workload: Workload, table: Table, on_seed: Callable[[int, int], None]) -> None:
        """`on_seed` is told the shard count and how many seeds are done."""
        self.workload, self.table = workload, table
        self.attribute = workload.shards.attribute or hottest_attribute(workload, table)
        self.seeds = range(workload.seed, workload.seed + workload.seeds)
        self.trials: dict[int, Trial] = {}
        self._on_seed = on_seed

    def demands(self, shards: int) -> list[Demand]:
        return demands(self.workload, self.table, Shards(attribute=self.attribute, count=shards))

    def flow(self, load: list[Demand], seed: int) -> Flow:
        return Flow(TableCapacity(self.table, self.workload.capacity, seed, 0.0), load)

    def trial(self, shards: int) -> Trial:
        if shards not in self.trials:
            load, trial = self.demands(shards), Trial(shards, {phase: [] for phase in PHASES})
            for done, seed in enumerate(self.seeds, 1):
                flow = self.flow(load, seed)
                early = [found for found in flow.bottlenecks() if found.at < self.workload.duration]
                trial.stopped_by["launch_day"].append(min(early, key=self._ease, default=None))
                # A limit that can still grow may only be waiting for the load that another one holds back.
                trial.stopped_by["after_splits"].append(min(_once_settled(flow), key=_can_grow, default=None))
                self._on_seed(shards, done)
            self.trials[shards] = trial
        return self.trials[shards]

    def holds(self, shards: int, phase: Phase) -> bool:
        return self.trial(shards).share(phase) >= self.workload.confidence - 1e-9

    def fewest(self, phase: Phase) -> int | Bottleneck:
        """The fewest shards that hold, or else what stopped the most that were worth trying."""
        failing = 0
        for holding in LADDER:
            if self.holds(holding, phase):
                break
            failing = holding
            stops = [stop for stop in self.trial(failing).stopped_by[phase] if stop is not None]
            beyond_help = [stop for stop in stops if not self._sharding_helps(stop)]
            if 1 - len(beyond_help) / len(self.seeds) < self.workload.confidence - 1e-9 or failing == LADDER[-1]:
                return (beyond_help or stops)[0]
        while holding - failing > 1:
            middle = (failing + holding) // 2
            failing, holding = (failing, middle) if self.holds(middle, phase) else (middle, holding)
        return holding

    def _ease(self, bottleneck: Bottleneck) -> tuple[bool, bool]:
        return self._sharding_helps(bottleneck), bottleneck.is_partition

    def _sharding_helps(self, bottleneck: Bottleneck) -> bool:
        name = bottleneck.limit.index_name
        keys = (self.table.indexes[name] if name else self.table).keys
        return bottleneck.is_partition and self.attribute in keys.names[: keys.hash_size]


def _can_grow(bottleneck: Bottleneck) -> bool:
    return "KeyRange" in bottleneck.limit.reason


def _once_settled(flow: Flow) -> list[Bottleneck]:
    """Runs until the load can be carried for good, or splits and growth have stopped. Returns what is left."""
    settings = flow.model.settings
    wait = settings.split_after if settings.split_after is not None else settings.grow_after
    if wait is None:
        return flow.bottlenecks()
    # Three windows are the fewest in which heat is noticed, sampled and judged.
    step, quiet_steps = max(WINDOW, wait / 3), 0
    for _ in range(_MOST_STEPS):
        growing = any(resource.grows_at is not None for resource in flow.model.resources.values())
        if not flow.bottlenecks() or (quiet_steps > 4 and not growing):
            break
        partitions = flow.partition_counts()
        flow.run(step)
        grew = growing and all(resource.grows_at is None for resource in flow.model.resources.values())
        quiet_steps = 0 if grew or flow.partition_counts() != partitions else quiet_steps + 1
    return flow.bottlenecks()
