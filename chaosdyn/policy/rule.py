"""What every kind of rule has: a name, and the calls that it may touch."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field, StringConstraints

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.values import scalar_text
from chaosdyn.policy.model import Model

Glob = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]


def glob_matches(pattern: str, name: str) -> bool:
    return pattern == "*" or pattern == name or fnmatchcase(name, pattern)


class Rule(Model):
    name: str = Field("", max_length=100)
    """What metrics and reports call the rule. By default its place, such as lag[0]."""
    table: Glob = "*"
    """Table name, as a glob."""
    key_prefix: str | None = None
    """Only calls whose partition key starts with this."""
    client: Glob | None = None
    """Only callers with this label, as a glob."""

    def covers(self, action: Action, client: str) -> bool:
        """For an action on a table that the rule matches. Raises Unmodelled."""
        if self.client is not None and not glob_matches(self.client, client):
            return False
        if self.key_prefix is None:
            return True
        partition = action.partition()
        return partition is not None and scalar_text(partition[0]).startswith(self.key_prefix)

    def describe(self) -> str:
        """What the rule will do, in a sentence or two."""
        raise NotImplementedError

    def describe_scope(self) -> str:
        scope = "every table" if self.table == "*" else self.table
        if self.key_prefix is not None:
            scope += f" (keys that start with {self.key_prefix!r})"
        return scope if self.client is None else f"{scope} (client {self.client})"
