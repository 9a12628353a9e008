"""Finds, for a call's bound actions, the capacity and fault rules that cover them."""

from collections.abc import Collection

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.engine.binding import Bound
from chaosdyn.engine.exchange import Exchange
from chaosdyn.policy.capacity_rule import CapacityRule
from chaosdyn.policy.fault_rules import FaultRule
from chaosdyn.policy.rulebook import RuleBook

type Governed = list[tuple[Action, CapacityRule]]


def capacity_rules(exchange: Exchange, bound: Bound) -> Governed:
    governed = []
    for action, rules in bound:
        if not rules.capacity or action.throttle is not None or action.outcome is not Outcome.PENDING:
            continue
        try:
            if covering := rules.capacity.covering(action, exchange.call.caller.client):
                governed.append((action, covering[0]))
        except Unmodelled as error:
            exchange.unmodelled(action.table_name, error.cause)
    return governed


def fault_rules(exchange: Exchange, bound: Bound, rulebook: RuleBook) -> Collection[tuple[FaultRule, list[Action]]]:
    call = exchange.call
    candidates: dict[str, tuple[FaultRule, list[Action]]] = {}
    for action, rules in bound:
        if not (faults := rules.faults[call.operation]):
            continue
        try:
            for rule in faults.covering(action, call.caller.client):
                candidates.setdefault(rule.name, (rule, []))[1].append(action)
        except Unmodelled as error:
            exchange.unmodelled(action.table_name, error.cause)
    if len(candidates) < 2 or len(bound) == 1:
        return candidates.values()
    return sorted(candidates.values(), key=lambda candidate: rulebook.places[candidate[0].name])
