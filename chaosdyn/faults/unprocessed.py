"""Hands part of a batch back, to be sent again."""

from typing import override

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.calls import Call
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import UnprocessedRule


class Unprocessed(Fault[UnprocessedRule]):
    @override
    def fits(self, rule: UnprocessedRule, call: Call, action: Action) -> bool:
        return call.operation in rule.possible_operations()

    @override
    def fire(self, rule: UnprocessedRule, hit: Hit, plan: Plan) -> bool:
        if not hit.can_edit:
            plan.impossible = "signed_batch"
            return False
        wanted = rule.leave[min(hit.number, len(rule.leave) - 1)] if rule.leave else (len(hit.actions) + 1) // 2
        hit.sits_out = not wanted
        # DynamoDB answers with an error, not a 200, if it processed nothing at all.
        count = min(wanted, len(hit.call.actions) - 1)
        # Any of the entries, as an app must not count on getting back the tail.
        for action in sorted(hit.actions, key=lambda action: hit.dice.roll(rule.name, action.address()))[:count]:
            action.outcome = Outcome.UNPROCESSED
        return count > 0
