"""A rule under `capacity`."""

from pydantic import Field

from chaosdyn.policy.rule import Rule
from chaosdyn.policy.units import Duration


class CapacityRule(Rule):
    scale: float = Field(1.0, gt=0)
    """Multiplies every limit: at 0.05 a partition takes 50 write units a second, not 1,000."""
    backlog: Duration = 1.0
    """Index work that may queue before writes to the base table are throttled."""
    burst: Duration = 300.0
    """Unused provisioned capacity that is kept."""
    account_limit: int = Field(40_000, gt=0)
    """Read and write units a second, for each table and each index."""
