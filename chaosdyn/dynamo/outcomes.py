"""Reading from a backend's reply what became of each action that was sent."""

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.calls import Call, Shape
from chaosdyn.dynamo.replies import Reply
from chaosdyn.dynamo.schema import table_name
from chaosdyn.dynamo.values import Json

_BY_ERROR = {
    "ConditionalCheckFailedException": Outcome.CONDITION_FAILED,
    "DuplicateItemException": Outcome.CONDITION_FAILED,
    "TransactionInProgressException": Outcome.UNKNOWN,
}
_BY_ENTRY_CODE = {
    "ConditionalCheckFailed": Outcome.CONDITION_FAILED,
    "DuplicateItem": Outcome.CONDITION_FAILED,
    "InternalServerError": Outcome.UNKNOWN,
}
_THROTTLED_STATEMENT = ("ThrottlingError", "ProvisionedThroughputExceeded", "RequestLimitExceeded")
# How most replies to BatchGetItem end, which spares decoding up to 16 MB of items.
_NO_KEYS_LEFT = (b',"UnprocessedKeys":{}}', b', "UnprocessedKeys": {}}')


def mark(actions: list[Action], outcome: Outcome) -> None:
    for action in actions:
        action.outcome = outcome


def record_outcomes(call: Call, sent: list[Action], reply: Reply) -> None:
    if reply.status == 200:
        mark(sent, Outcome.DONE)
        if call.operation == "BatchExecuteStatement":
            _record_statements(sent, reply.payload())
        elif call.shape is Shape.BATCH and not reply.body.endswith(_NO_KEYS_LEFT):
            _record_unprocessed(sent, reply.payload())
    elif reply.status >= 500 or reply.status == 408:
        mark(sent, Outcome.UNKNOWN)
    else:
        mark(sent, _BY_ERROR.get(reply.error_code() or "", Outcome.REFUSED))
        for action, reason in zip(sent, reply.payload().get("CancellationReasons") or (), strict=False):
            action.outcome = _BY_ENTRY_CODE.get(reason.get("Code"), Outcome.REFUSED)


def _record_statements(sent: list[Action], payload: Json) -> None:
    for action, response in zip(sent, payload.get("Responses") or (), strict=False):
        if error := response.get("Error"):
            code = error.get("Code")
            action.outcome = (
                Outcome.UNPROCESSED if code in _THROTTLED_STATEMENT else _BY_ENTRY_CODE.get(code, Outcome.REFUSED)
            )


def _record_unprocessed(sent: list[Action], payload: Json) -> None:
    returned = {
        table_name(reference): [
            request.get("Item") or request.get("Key") for entry in entries for request in entry.values() if request
        ]
        for reference, entries in (payload.get("UnprocessedItems") or {}).items()
    } | {
        table_name(reference): request["Keys"] for reference, request in (payload.get("UnprocessedKeys") or {}).items()
    }
    keys = {}
    for action in sent:
        items = returned.get(action.table_name)
        if not items:
            continue
        if action.table is not None and action.table_name not in keys:
            # By key where we can, as a backend may respell numbers and reorder sets.
            keys[action.table_name] = set(map(action.table.keys.key_of, items))
        if action.key in keys[action.table_name] if action.table is not None else action.key_source in items:
            action.outcome = Outcome.UNPROCESSED
