import pytest

from chaosdyn.policy.loading import PolicyError, parse_yaml
from chaosdyn.policy.schema import Policy


def test_an_index_that_reads_of_the_table_would_ignore_is_refused():
    with pytest.raises(PolicyError, match=r"chaos.yaml:3: lag\[0\].index: can't go with `reads: table`"):
        parse_yaml(Policy, b"lag:\n  - reads: table\n    index: ByDate\n    delay: 1s", "chaos.yaml")
