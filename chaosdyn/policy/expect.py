"""What a policy says under `expect`."""

from pydantic import Field

from chaosdyn.policy.model import Model
from chaosdyn.policy.rule import Glob


class Unique(Model):
    table: Glob
    index: Glob


class Expect(Model):
    unique: list[Unique] = Field([])
    """Indexes in which no two items may share a key."""

    def describe(self) -> list[str]:
        return [f"No two items of {u.table} may share a key of index {u.index}." for u in self.unique]
