"""Ends a page early, by lowering its Limit, so that the cursor is the backend's own."""

from typing import override

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.calls import Call, Shape
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import ShortPageRule


class ShortPage(Fault[ShortPageRule]):
    @override
    def fits(self, rule: ShortPageRule, call: Call, action: Action) -> bool:
        if call.shape is not Shape.SINGLE or not action.kind.is_paged:
            return False
        limit = action.read().limit
        return limit is None or limit > rule.items

    @override
    def fire(self, rule: ShortPageRule, hit: Hit, plan: Plan) -> bool:
        plan.page_limit = rule.items
        return True
