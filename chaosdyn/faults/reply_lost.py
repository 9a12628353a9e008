"""Applies a call, and keeps the caller from hearing so."""

from typing import override

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.calls import Call
from chaosdyn.dynamo.replies import DROPPED, server_error
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import ReplyLostRule


class ReplyLost(Fault[ReplyLostRule]):
    suits_replay = True

    @override
    def fits(self, rule: ReplyLostRule, call: Call, action: Action) -> bool:
        return rule.operation is not None or not action.kind.is_read

    @override
    def fire(self, rule: ReplyLostRule, hit: Hit, plan: Plan) -> bool:
        plan.substitute = DROPPED if rule.reply == "dropped" else server_error()
        return True
