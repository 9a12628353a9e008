"""What the model looks like from outside, for `status`, metrics and reports."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from chaosdyn.capacity.limits import READ, WRITE
from chaosdyn.capacity.resource import Resource
from chaosdyn.capacity.table import TableCapacity
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.values import Key

_KEYS_SHOWN = 10


class HotKey(NamedTuple):
    key: Key  # a partition key
    share: float  # of the read and write units consumed


class PartitionStatus(NamedTuple):
    read_load: float  # recent share of its limit
    write_load: float
    queue_seconds: float  # how long new work for an index partition would wait


class ResourceStatus(NamedTuple):
    table: Table
    index_name: str  # "" for the table
    partitions: list[PartitionStatus]
    read_units: float
    write_units: float
    hot_keys: list[HotKey]


def table_status(models: Sequence[TableCapacity], table: Table, now: float) -> list[ResourceStatus]:
    """Rules for different keys or clients of a table each have a model. They are reported as one."""
    statuses = []
    for name in ("", *(index.name for index in table.global_indexes)):
        parts = [(model, model.resources[name]) for model in models if name in model.resources]
        partitions = [status for model, resource in parts for status in _partitions(model, resource, now)]
        read, write = (sum(resource.consumed[side] for _, resource in parts) for side in (READ, WRITE))
        counts: Counter[Key] = Counter()
        for _, resource in parts:
            counts.update(resource.hot_keys.counts)
        hot_keys = [HotKey(key, units / (read + write)) for key, units in counts.most_common(_KEYS_SHOWN)]
        statuses.append(ResourceStatus(table, name, partitions, read, write, hot_keys))
    return statuses


def _partitions(model: TableCapacity, resource: Resource, now: float) -> list[PartitionStatus]:
    age = now - model.window_began
    statuses = []
    for partition in resource.partitions.members:
        read, write = partition.buckets
        queue = max(write.owed_seconds(now), resource.overall[WRITE].owed_seconds(now))
        statuses.append(PartitionStatus(read.load(age), write.load(age), queue if resource.name else 0.0))
    return statuses
