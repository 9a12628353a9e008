"""One table under one rule: its model, and an action's draws on it."""

from dataclasses import replace

from chaosdyn.capacity.bucket import Limit
from chaosdyn.capacity.costs import read_units, write_charges, write_units
from chaosdyn.capacity.limits import is_on_demand
from chaosdyn.capacity.partitions import HASHES
from chaosdyn.capacity.table import Draw, TableCapacity
from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.reads import parse_read
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.sizes import item_size
from chaosdyn.dynamo.throttling import Throttle
from chaosdyn.policy.capacity_rule import CapacityRule


class Account:
    __slots__ = ("_throttles", "model", "rule")

    def __init__(self, table: Table, rule: CapacityRule, seed: int, now: float) -> None:
        self.model = TableCapacity(table, rule, seed, now)
        self.rule = rule
        self._throttles: dict[tuple[str, str], Throttle] = {}

    def configure(self, table: Table, rule: CapacityRule, seed: int, now: float) -> None:
        self.model.configure(table, rule, seed, now)
        self.rule = rule
        self._throttles = {}

    def throttle(self, limit: Limit) -> Throttle:
        throttle = self._throttles.get(name := (limit.reason, limit.index_name))
        if throttle is None:
            table, rule = self.model.table, self.rule
            # The wire form goes by the billing mode that the rule pretends.
            if is_on_demand(table, rule) != table.on_demand:
                table = replace(table, on_demand=not table.on_demand)
            throttle = Throttle(
                limit.reason, table, limit.index_name or None, rule.exception, rule.transactions == "cancelled"
            )
            self._throttles[name] = throttle
        return throttle

    def write_draws(self, action: Action, transactional: bool) -> list[Draw]:
        """Without images, a Put counts as a new item and the rest as changing nothing. Raises one of MALFORMED."""
        assert action.key is not None
        before, after = action.before, action.after
        if action.kind is Kind.CHECK:
            return self.draws(action, units_unwritten(action, transactional))
        if not action.has_images:
            after = action.params["Item"] if action.kind is Kind.PUT else before
        return self.model.route(write_charges(self.model.table, action.key, before, after, transactional, self.rule))

    def draws(self, action: Action, units: float) -> list[Draw]:
        """On the partition that the action addresses. Raises Unmodelled."""
        if action.key is not None:
            return self.model.route([("", action.key, units)])
        name = action.index.name if action.index is not None and action.index.is_global else ""
        read = action.read()
        if read.partition is not None:
            return self.model.route([(name, read.partition, units)])
        if read.queries:
            keys = [parse_read(Kind.QUERY, query, self.model.table, action.index).partition for query in read.queries]
            each = units and max(units / len(keys), units_read(action, 0, False))
            return self.model.route([(name, key, each) for key in keys if key is not None])
        # A Scan is at its cursor, or else at the start of its segment.
        resource = self.model.resources[name]
        cursor = resource.keys.key_of(read.start)
        segment, segments = read.segment or (0, 1)
        position = resource.position(cursor) if cursor else (HASHES * segment // segments,)
        return [(resource, resource.partitions.at(position), position, (), units)]


def units_read(action: Action, size: int, transactional: bool) -> float:
    return read_units(size, consistent=action.params.get("ConsistentRead") is True, transactional=transactional)


def units_unwritten(action: Action, transactional: bool) -> float:
    """For a condition that failed or was only checked: the item as it stands sets the cost."""
    return write_units(item_size(action.before or {}), transactional)
