"""Cancels a transaction, with a reason for each action."""

from typing import override

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.calls import Call, Shape
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.replies import transaction_cancelled
from chaosdyn.dynamo.throttling import default_form
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import CancelTransactionRule

_MESSAGES = {
    "TransactionConflict": "Transaction is ongoing for the item",
    "ConditionalCheckFailed": "The conditional request failed",
    "ThrottlingError": default_form("TableWriteKeyRangeThroughputExceeded", on_demand=True)[1],
    "ProvisionedThroughputExceeded": default_form("TableWriteProvisionedThroughputExceeded", on_demand=False)[1],
    "ItemCollectionSizeLimitExceeded": "Collection size exceeded",
    "ValidationError": "One or more parameter values were invalid",
}


class CancelTransaction(Fault[CancelTransactionRule]):
    @override
    def fits(self, rule: CancelTransactionRule, call: Call, action: Action) -> bool:
        return call.shape is Shape.TRANSACTION

    @override
    def fire(self, rule: CancelTransactionRule, hit: Hit, plan: Plan) -> bool:
        given = dict(zip(hit.actions, rule.reasons, strict=False))
        if not all(_can_get(action, code) for action, code in given.items()):
            plan.impossible = "impossible_cancellation_reason"
            return False
        codes = [given.get(action, "None") for action in hit.call.actions]
        if set(codes) == {"None"}:
            return False
        plan.refusal = transaction_cancelled(
            [{"Code": code} if code == "None" else {"Code": code, "Message": _MESSAGES[code]} for code in codes]
        )
        return True


def _can_get(action: Action, code: str) -> bool:
    if code == "ConditionalCheckFailed":
        # A PartiQL statement's condition is in its text.
        return not action.kind.is_read and bool(action.statement or action.params.get("ConditionExpression"))
    return code != "ItemCollectionSizeLimitExceeded" or action.kind in (Kind.PUT, Kind.UPDATE)
