"""Refuses matching actions, with any of the 16 reasons."""

from typing import override

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.calls import Call
from chaosdyn.dynamo.throttling import Throttle
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import ThrottleRule


class Throttling(Fault[ThrottleRule]):
    @override
    def fits(self, rule: ThrottleRule, call: Call, action: Action) -> bool:
        if rule.reason is None:
            return True
        if action.kind.is_read != ("Read" in rule.reason):
            return False
        if rule.reason.startswith("Index"):
            return rule.global_index(action) is not None
        return action.index is None or not action.index.is_global

    @override
    def fire(self, rule: ThrottleRule, hit: Hit, plan: Plan) -> bool:
        for action in hit.actions:
            assert action.table is not None
            index = rule.global_index(action)
            reason = rule.reason
            if reason is None:
                resource = "Index" if index and (action.kind.is_read or rule.index) else "Table"
                limit = "KeyRange" if action.table.on_demand else "Provisioned"
                reason = f"{resource}{'Read' if action.kind.is_read else 'Write'}{limit}ThroughputExceeded"
            named = index if reason.startswith("Index") else None
            action.throttle = Throttle(reason, action.table, named, rule.exception, rule.transactions == "cancelled")
        return True
