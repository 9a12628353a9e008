"""What a policy must be like in front of AWS, and an expiry that a restart doesn't put off."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import override

from chaosdyn.engine.safeguard import Safeguard
from chaosdyn.policy.rule import Rule
from chaosdyn.policy.schema import Policy
from chaosdyn.proxy.aws.scope import Scope, is_too_wide


def named_tables(policy: Policy, rules: Sequence[Rule]) -> dict[str, str]:
    """Each table pattern, with who names it. Raises ValueError unless the policy is fit for AWS."""
    if policy.expires is None:
        raise ValueError("in front of AWS a policy needs `expires`, such as `expires: 1h`")
    named = {unique.table: "expect.unique" for unique in policy.expect.unique} | {r.table: r.name for r in rules}
    for pattern, who in named.items():
        if is_too_wide(pattern):
            raise ValueError(f"{who}: in front of AWS it must name its table, and {pattern!r} could match any")
    return named


class AwsSafeguard(Safeguard):
    own_reads = 200.0

    def __init__(self, scope: Scope, record: Path) -> None:
        """`record` keeps when the period began. Raises OSError or ValueError if it can't be read."""
        self._scope = scope
        self._record = record
        record.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._began = float(record.read_text()) if record.exists() else None

    @override
    def vet(self, policy: Policy, rules: Sequence[Rule]) -> None:
        for pattern, who in named_tables(policy, rules).items():
            if not self._scope.includes(pattern):
                raise ValueError(f"{who}: {pattern} was not named when the proxy started; restart it with --table")

    @override
    def began(self, policy: Policy, now: float) -> float:
        """Raises OSError, and then no new period has begun."""
        if self._began is None:
            draft = self._record.with_suffix(".new")
            draft.write_text(repr(now))
            os.replace(draft, self._record)
            self._began = now
        return self._began
