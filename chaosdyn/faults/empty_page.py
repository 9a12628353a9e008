"""Answers with no items and a cursor, as DynamoDB may at any point of a Query or Scan.

The cursor names an entry that doesn't exist, just short of the next one that does. So it holds no state,
loses no item, and differs from the one before, which paginators insist on.
"""

from base64 import b64encode
from decimal import Context, Decimal
from typing import override

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.calls import Call
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.values import Item, Value, scalar, scalar_text
from chaosdyn.faults.fault import Fault, Hit, Plan
from chaosdyn.policy.fault_rules import EmptyPageRule

_EXACT = Context(prec=38)


class EmptyPage(Fault[EmptyPageRule]):
    @override
    def fits(self, rule: EmptyPageRule, call: Call, action: Action) -> bool:
        return call.operation in rule.possible_operations()

    @override
    def fire(self, rule: EmptyPageRule, hit: Hit, plan: Plan) -> bool:
        plan.empty_page = True
        return True


def cursors_before(entry: Item, action: Action) -> list[Item]:
    """Positions that may lie just before `entry`. Backends differ in their order, so each needs a probe."""
    assert action.table is not None
    keys = (action.index or action.table).keys
    types = dict(keys.attributes) | dict(action.table.keys.attributes)
    fixed = keys.names[: keys.hash_size] if action.kind is Kind.QUERY else ()
    position = {name: entry[name] for name in types}
    forward = action.read().forward
    nudged = ((name, _beside(entry[name], types[name], forward)) for name in reversed(types) if name not in fixed)
    return [position | {name: value} for name, value in nudged if value is not None]


def _beside(value: Value, type_: str, lower: bool) -> Value | None:
    part = scalar(value, type_)
    if isinstance(part, Decimal):
        step = Decimal(-1 if lower else 1).scaleb(part.adjusted() - 9)
        return {"N": scalar_text(_EXACT.add(part, step))}
    if isinstance(part, bytes):
        if not lower:
            return {"B": b64encode(part + b"\x01").decode()}
        return {"B": b64encode(part[:-1] + bytes((part[-1] - 1, 0xFF))).decode()} if part[-1] else None
    if not lower:
        return {"S": part + "\x01"}
    # Nothing comes before U+0000, and a surrogate before U+E000.
    return None if part[-1] in "\x00\ue000" else {"S": part[:-1] + chr(ord(part[-1]) - 1) + "\uffff"}
