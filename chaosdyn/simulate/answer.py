"""The answer to a workload, as the JSON that the table and the plot are both drawn from."""

from collections import defaultdict
from collections.abc import Callable

from chaosdyn.capacity.limits import READ, WRITE
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.values import Json
from chaosdyn.simulate.flow import Bottleneck
from chaosdyn.simulate.sweep import PHASES, Sweep
from chaosdyn.simulate.timeline import run_timeline
from chaosdyn.simulate.workload import Workload


def answer(workload: Workload, table: Table, on_seed: Callable[[int, int], None] = lambda *_: None) -> Json:
    sweep = Sweep(workload, table, on_seed)
    design = sweep.trial(workload.shards.count)
    survives = sweep.holds(design.shards, "launch_day")
    fewest = {phase: sweep.fewest(phase) for phase in PHASES}
    # The run that is shown is one that bears the verdict out.
    stops = zip(sweep.seeds, design.stopped_by["launch_day"], strict=True)
    seed = next(seed for seed, stop in stops if (stop is None) == survives)
    load = sweep.demands(design.shards)
    throttle, moments = run_timeline(sweep.flow(load, seed), workload.duration)
    units: dict[tuple[str, int], float] = defaultdict(float)
    for demand in load:
        for leg in demand.legs:
            units[leg.resource, demand.side] += leg.units
    calls = sum(demand.rate for demand in load)
    first, last = moments[0], moments[-1]
    return {
        "version": 1,
        "table": table.name,
        "calls_per_second": calls,
        "duration_seconds": workload.duration,
        "seeds": workload.seeds,
        "confidence": workload.confidence,
        "shards": {"attribute": sweep.attribute, "count": design.shards},
        "survives": survives,
        "assumed_unique": _drifting_partition_keys(workload, table),
        "surviving_share": {phase: design.share(phase) for phase in PHASES},
        "fewest_shards": {phase: found if isinstance(found, int) else None for phase, found in fewest.items()},
        "obstacles": {phase: None if isinstance(found, int) else _limit(found) for phase, found in fewest.items()},
        "sweep": [
            {"shards": shards, **{phase: trial.share(phase) for phase in PHASES}}
            for shards, trial in sorted(sweep.trials.items())
        ],
        "seed": seed,
        "first_throttle": throttle and _limit(throttle) | {"seconds": _round(throttle.at)},
        "throttled_share": _round(sum(moment.throttled for moment in moments) / len(moments) / calls),
        "peak_lag_seconds": _round(max(max(moment.lag.values(), default=0) for moment in moments)),
        "resources": [
            {
                "index": name or None,
                "read_units": _round(units[name, READ]),
                "write_units": _round(units[name, WRITE]),
                "partitions": {"first": first.partitions[name], "last": last.partitions[name]},
                "hottest_partition": {"first": _round(first.hottest[name]), "last": _round(last.hottest[name])},
                "peak_lag_seconds": _round(max(moment.lag.get(name, 0) for moment in moments)),
            }
            for name in first.partitions
        ],
        "timeline": [
            {
                "seconds": _round(moment.time),
                "throttled_per_second": _round(moment.throttled),
                "lag_seconds": {name: _round(lag) for name, lag in moment.lag.items()},
                "hottest_partition": {name: _round(share) for name, share in moment.hottest.items()},
                "partitions": moment.partitions,
            }
            for moment in moments
        ],
    }


def _drifting_partition_keys(workload: Workload, table: Table) -> list[str]:
    """A counter hashes evenly, but a date is one hot key, and either may have been called `rising`."""
    schemas = (table.keys, *(index.keys for index in table.global_indexes))
    hashed = {name for keys in schemas for name in keys.names[: keys.hash_size]}
    mixes = [part for stream in workload.traffic for part in (workload.attributes | stream.item, stream.set)]
    return sorted({n for part in mixes for n in hashed & part.keys() if part[n].pattern in ("rising", "falling")})


def _limit(bottleneck: Bottleneck) -> Json:
    return {
        "reason": bottleneck.limit.reason,
        "index": bottleneck.limit.index_name or None,
        "scope": "partition" if bottleneck.is_partition else "overall",
        "offered_units": _round(bottleneck.offered),
        "limit_units": _round(bottleneck.limit.rate),
    }


def _round(number: float) -> float:
    return round(number, 4) + 0.0
