"""The rules in force, found by table."""

from dataclasses import dataclass
from functools import lru_cache

from chaosdyn.policy.capacity_rule import CapacityRule
from chaosdyn.policy.dice import Dice
from chaosdyn.policy.expect import Unique
from chaosdyn.policy.fault_rules import FaultRule
from chaosdyn.policy.lag_rule import LagRule
from chaosdyn.policy.rule import Rule, glob_matches
from chaosdyn.policy.schema import MOST_RULES, Policy


@dataclass(frozen=True, slots=True)
class TableRules:
    lag: tuple[LagRule, ...]
    capacity: tuple[CapacityRule, ...]
    faults: tuple[FaultRule, ...]
    unique: tuple[Unique, ...]


class RuleBook:
    """A policy, and the rules added while it runs. Those come first, the newest foremost."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.added: dict[str, Rule] = {}
        self.dice = Dice(policy.seed)
        self.active = True
        self.for_table = lru_cache(maxsize=1024)(self._for_table)

    def rules(self) -> list[Rule]:
        return [*reversed(self.added.values()), *self.policy.rules()]

    def apply(self, policy: Policy) -> None:
        if taken := self.added.keys() & {rule.name for rule in policy.rules()}:
            raise ValueError(f"an added rule is already named {min(taken)!r}")
        if policy.seed != self.policy.seed:
            self.dice = Dice(policy.seed)
        self.policy = policy
        self.for_table.cache_clear()

    def add(self, rule: Rule) -> None:
        if any(other.name == rule.name for other in self.rules()):
            raise ValueError(f"a rule is already named {rule.name!r}")
        if len(self.added) >= MOST_RULES:
            raise ValueError(f"at most {MOST_RULES} rules can be added")
        self.added[rule.name] = rule
        self.for_table.cache_clear()

    def remove(self, name: str) -> None:
        del self.added[name]
        self.for_table.cache_clear()

    def reset(self) -> None:
        self.added.clear()
        self.dice = Dice(self.policy.seed)
        self.for_table.cache_clear()

    def set_active(self, active: bool) -> None:
        """While inactive no rule matches. What the policy expects is still checked."""
        self.active = active
        self.for_table.cache_clear()

    def _for_table(self, table: str) -> TableRules | None:
        rules = [rule for rule in self.rules() if self.active and glob_matches(rule.table, table)]
        unique = tuple(u for u in self.policy.expect.unique if glob_matches(u.table, table))
        if not rules and not unique:
            return None
        return TableRules(
            tuple(rule for rule in rules if isinstance(rule, LagRule)),
            tuple(rule for rule in rules if isinstance(rule, CapacityRule)),
            tuple(rule for rule in rules if isinstance(rule, FaultRule)),
            unique,
        )
