"""The 16 throttling reasons, and the form that each takes on the wire."""

from dataclasses import dataclass
from typing import Literal

from chaosdyn.dynamo.replies import SERVICE, Reply
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.values import Json

type ThrottleException = Literal[
    "ThrottlingException", "ProvisionedThroughputExceededException", "RequestLimitExceeded"
]

THROTTLING: ThrottleException = "ThrottlingException"
PROVISIONED: ThrottleException = "ProvisionedThroughputExceededException"
REQUEST_LIMIT: ThrottleException = "RequestLimitExceeded"

LIMITS = (
    "ProvisionedThroughputExceeded",
    "KeyRangeThroughputExceeded",
    "MaxOnDemandThroughputExceeded",
    "AccountLimitExceeded",
)
REASONS = tuple(
    resource + side + limit for resource in ("Table", "Index") for side in ("Read", "Write") for limit in LIMITS
)

# Exception to its `__type` and the name of its reasons member. SDKs drop a member in the wrong case.
EXCEPTIONS: dict[str, tuple[str, str]] = {
    THROTTLING: ("com.amazon.coral.availability#ThrottlingException", "throttlingReasons"),
    PROVISIONED: (SERVICE + PROVISIONED, "ThrottlingReasons"),
    REQUEST_LIMIT: (SERVICE + REQUEST_LIMIT, "ThrottlingReasons"),
}

_TABLE_PROVISIONED = (
    "The level of configured provisioned throughput for the table was exceeded. "
    "Consider increasing your provisioning level with the UpdateTable API."
)
_INDEX_PROVISIONED = (
    "The level of configured provisioned throughput for one or more global secondary indexes of the table was "
    "exceeded. Consider increasing your provisioning level for the under-provisioned global secondary indexes "
    "with the UpdateTable API"
)
_TABLE_SCALING = (
    "Throughput exceeds the current capacity of your table or index. DynamoDB is automatically scaling your "
    "table or index so please try again shortly. If exceptions persist, check if you have a hot key: "
    "https://docs.aws.amazon.com/amazondynamodb/latest/developerguide/bp-partition-key-design.html"
)
_INDEX_SCALING = (
    "Throughput exceeds the current capacity for one or more global secondary indexes. "
    "DynamoDB is automatically scaling your index so please try again shortly."
)
_MAXIMUM = "Throughput exceeds the maximum OnDemandThroughput configured on table or index"
_ACCOUNT = (
    "Throughput exceeds the current throughput limit for your account. To request a limit increase, "
    "contact AWS Support at https://aws.amazon.com/support."
)


def default_form(reason: str, on_demand: bool) -> tuple[ThrottleException, str]:
    """The exception and message that go with a reason."""
    back_pressure = reason.startswith("IndexWrite")
    if "Provisioned" in reason:
        return PROVISIONED, _INDEX_PROVISIONED if back_pressure else _TABLE_PROVISIONED
    if back_pressure:
        return THROTTLING, _INDEX_SCALING
    if "MaxOnDemand" in reason:
        return THROTTLING, _MAXIMUM
    if "AccountLimit" in reason:
        return REQUEST_LIMIT, _ACCOUNT
    if not on_demand:
        return PROVISIONED, _TABLE_PROVISIONED
    return THROTTLING, _INDEX_SCALING if reason.startswith("Index") else _TABLE_SCALING


@dataclass(frozen=True, slots=True)
class Throttle:
    reason: str
    table: Table
    index: str | None = None  # the global index that ran out, for the Index reasons
    exception: ThrottleException | None = None  # in place of the reason's own
    cancels: bool = False  # a transaction gets TransactionCanceledException, not the throttle itself

    def form(self) -> tuple[ThrottleException, str]:
        exception, message = default_form(self.reason, self.table.on_demand)
        if self.exception == PROVISIONED and not self.table.on_demand:
            message = _INDEX_PROVISIONED if self.reason.startswith("IndexWrite") else _TABLE_PROVISIONED
        elif self.exception == REQUEST_LIMIT:
            message = _ACCOUNT
        return self.exception or exception, message

    def reply(self) -> Reply:
        exception, message = self.form()
        type_, member = EXCEPTIONS[exception]
        payload: Json = {"__type": type_, "message": message}
        # Captures of this one case never carry the reasons.
        if not (self.reason == "TableReadKeyRangeThroughputExceeded" and exception == THROTTLING):
            resource = self.table.arn if self.index is None else self.table.indexes[self.index].arn
            payload[member] = [{"reason": self.reason, "resource": resource}]
        return Reply.of(payload, 400)

    def entry_error(self) -> Json:
        """As one of a transaction's CancellationReasons, or as a batch statement's Error."""
        provisioned = "Provisioned" in self.reason or not self.table.on_demand
        code = "ProvisionedThroughputExceeded" if provisioned else "ThrottlingError"
        return {"Code": code, "Message": self.form()[1]}
