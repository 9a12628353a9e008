"""Drops the connection without applying the call."""

from typing import override

from chaosdyn.dynamo.replies import DROPPED
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import ResetRule


class Reset(Fault[ResetRule]):
    suits_replay = True

    @override
    def fire(self, rule: ResetRule, hit: Hit, plan: Plan) -> bool:
        plan.refusal = DROPPED
        return True
