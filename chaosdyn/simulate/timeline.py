"""One run of a workload from start to end, under one seed."""

from math import ceil
from typing import NamedTuple

from chaosdyn.capacity.limits import WRITE
from chaosdyn.simulate.flow import Bottleneck, Flow

_STEPS = 360
_MOST_STEPS = 2000


class Moment(NamedTuple):
    time: float  # at the end of a step
    throttled: float  # calls a second
    lag: dict[str, float]  # seconds, by global index
    hottest: dict[str, float]  # by resource, what its hottest partition is offered as a share of its limit
    partitions: dict[str, int]


class Timeline(NamedTuple):
    first_throttle: Bottleneck | None
    moments: list[Moment]


def run_timeline(flow: Flow, duration: float) -> Timeline:
    split_after = flow.model.settings.split_after or duration
    steps = min(_MOST_STEPS, max(_STEPS, ceil(3 * duration / split_after)))
    first, moments = None, []
    for step in range(1, steps + 1):
        end = duration * step / steps
        if first is None:
            first = next((bottleneck for bottleneck in flow.bottlenecks() if bottleneck.at < end), None)
        hottest, partitions = flow.hottest_partitions(), flow.partition_counts()
        buckets = {name: list(resource.buckets(WRITE)) for name, resource in flow.model.resources.items() if name}
        throttled = flow.run(end - flow.now)
        lag = {name: max(bucket.owed_seconds(flow.now) for bucket in queues) for name, queues in buckets.items()}
        moments.append(Moment(end, throttled, lag, hottest, partitions))
    return Timeline(first, moments)
