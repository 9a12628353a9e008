"""Fails a call with an error that is worth retrying, without applying it."""

from collections.abc import Callable
from typing import override

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.calls import Call, Shape
from chaosdyn.dynamo.replies import SERVICE, Reply, server_error, unavailable
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import ErrorName, ErrorRule


def _refusal(name: str, message: str, status: int = 400) -> Callable[[], Reply]:
    return lambda: Reply.error(SERVICE + name, message, status)


# Each error's reply, and for some the only shape of write that can get it.
_ERRORS: dict[ErrorName, tuple[Callable[[], Reply], Shape | None]] = {
    "InternalServerError": (server_error, None),
    "ServiceUnavailable": (lambda: unavailable("Service Unavailable"), None),
    "RequestTimeout": (_refusal("RequestTimeoutException", "The request timed out", 408), None),
    "TransactionInProgressException": (
        _refusal("TransactionInProgressException", "The transaction with the given request token is in progress"),
        Shape.TRANSACTION,
    ),
    "TransactionConflictException": (
        _refusal("TransactionConflictException", "Transaction is ongoing for the item"),
        Shape.SINGLE,
    ),
    "ReplicatedWriteConflictException": (
        _refusal("ReplicatedWriteConflictException", "The item is being modified by a request in another Region"),
        Shape.SINGLE,
    ),
}


class Error(Fault[ErrorRule]):
    @override
    def fits(self, rule: ErrorRule, call: Call, action: Action) -> bool:
        shape = _ERRORS[rule.error][1]
        return shape is None or (call.shape is shape and not action.kind.is_read)

    @override
    def fire(self, rule: ErrorRule, hit: Hit, plan: Plan) -> bool:
        plan.refusal = _ERRORS[rule.error][0]()
        return True
