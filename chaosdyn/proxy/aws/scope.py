"""What the proxy's identity may be lent to: item operations and DescribeTable, on the tables named at start.

We judge our own reading of a body and then sign its bytes, so whatever AWS might read another way is refused.
"""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import orjson

from chaosdyn.dynamo.calls import DATA_OPERATIONS, Call
from chaosdyn.dynamo.values import Json
from chaosdyn.policy.rule import glob_matches
from chaosdyn.proxy.messages import Refusal

_TABLE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,255}")
_WILDCARDS = re.compile(r"\[!?.[^]]*]|[*?]")
_OPERATION = re.compile(r"[A-Za-z]{1,64}")
_LISTS_OF_REQUESTS = ("TransactItems", "Statements", "TransactStatements")


def is_glob(pattern: str) -> bool:
    return _WILDCARDS.search(pattern) is not None


def is_too_wide(pattern: str) -> bool:
    """A table's name has at least three characters, and a pattern must spell out as many."""
    return len(_WILDCARDS.sub("", pattern)) < 3


class Scope:
    def __init__(self, patterns: Sequence[str], arn_prefix: str) -> None:
        self.patterns = patterns
        self.arn_prefix = arn_prefix  # arn:aws:dynamodb:REGION:ACCOUNT:table/
        self._has_table = lru_cache(maxsize=1024)(self._has_table_uncached)

    def includes(self, pattern: str) -> bool:
        """Whether a rule for `pattern` can only touch tables in scope."""
        return pattern in self.patterns or self._has_table(pattern)

    def is_home(self, reference: str) -> bool:
        """Whether a table's name or ARN lies in the proxy's own account and region."""
        return not reference.startswith("arn:") or reference.startswith(self.arn_prefix)

    def check(self, call: Call) -> None:
        """Raises Refusal."""
        if call.operation not in DATA_OPERATIONS and call.operation != "DescribeTable":
            name = call.operation if _OPERATION.fullmatch(call.operation) else "this operation"
            raise Refusal("operation_not_allowed", f"only item operations and DescribeTable are signed, not {name}")
        if call.problem is not None:
            raise Refusal("unreadable_call", f"can't tell which tables this call touches ({call.problem})")
        if is_ambiguous(call):
            raise Refusal("ambiguous_call", "the body gives the same member twice")
        for reference in _references(call):
            if not isinstance(reference, str):
                raise Refusal("unreadable_call", "can't tell which tables this call touches")
            if not self.is_home(reference):
                raise Refusal("foreign_table", "a table's ARN names another account or region than the proxy's")
            if not self._has_table(reference):
                name = reference.removeprefix(self.arn_prefix)
                table = f"table {name}" if _TABLE_NAME.fullmatch(name) else "this table"
                raise Refusal("table_not_named", f"{table} was not named when the proxy started; see --table")

    def _has_table_uncached(self, reference: str) -> bool:
        name = reference.removeprefix(self.arn_prefix)
        return _TABLE_NAME.fullmatch(name) is not None and any(glob_matches(p, name) for p in self.patterns)


def _references(call: Call) -> Iterable[object]:
    if call.operation == "DescribeTable":
        return (call.params.get("TableName"),)
    if call.operation in ("BatchGetItem", "BatchWriteItem"):
        return list(call.params["RequestItems"])  # a table with no entries has no action
    return [action.reference for action in call.actions]


def is_ambiguous(call: Call) -> bool:
    """Whether a decoded call repeats a member, or one that names a table in another letter case."""
    params = call.params
    requests = [params]
    for name in _LISTS_OF_REQUESTS:
        if isinstance(entries := params.get(name), list):
            requests += [entry for entry in entries if isinstance(entry, dict)]
    requests += [inner for entry in requests[1:] for inner in entry.values() if isinstance(inner, dict)]
    if any(len({name.casefold() for name in request}) < len(request) for request in requests):
        return True
    # A repeated member would have been lost in decoding, so a body that we can write back exactly has none.
    if orjson.dumps(params) == call.body:
        return False
    try:
        _STRICT.decode(call.body.decode())
    except ValueError:
        return True
    return False


def _refuse_repeats(members: list[tuple[str, object]]) -> Json:
    unique = dict(members)
    if len(unique) < len(members):
        raise ValueError
    return unique


_STRICT = json.JSONDecoder(object_pairs_hook=_refuse_repeats)
