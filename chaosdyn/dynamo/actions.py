"""One read or write within a call, and the record of what became of it."""

from enum import StrEnum
from typing import NamedTuple

from chaosdyn.dynamo import partiql
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.reads import Read, parse_read
from chaosdyn.dynamo.schema import Index, Table, table_name
from chaosdyn.dynamo.throttling import Throttle
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Json, Key, key_text, scalar_text
from chaosdyn.dynamo.writes import Write, parse_write


class Outcome(StrEnum):
    PENDING = "pending"
    DONE = "done"  # the backend carried it out, whether or not the caller heard
    UNPROCESSED = "unprocessed"  # handed back inside a successful batch reply, to be sent again
    CONDITION_FAILED = "condition_failed"
    REFUSED = "refused"  # any other error that is certain to have changed nothing
    UNKNOWN = "unknown"


class StaleRow(NamedTuple):
    """A row that a read saw as it used to be. None is a row that is absent."""

    key: Key
    served: Item | None
    fresh: Item | None


class Action:
    """`params` are those of the classic call, such as PutItem, also for a batch entry or a statement.

    Most calls set few attributes, so the rest have their defaults on the class.
    """

    statement: Json | None = None  # a PartiQL entry as sent; `params` holds its translation once bound
    parsed: partiql.Parsed  # its text: one long transaction can overflow the cache of these
    index_name: str | None = None

    # Known once bound. An action that can't be modelled stays without a table.
    table: Table | None = None
    index: Index | None = None
    key: Key | None = None  # None for Query and Scan

    outcome: Outcome = Outcome.PENDING
    throttle: Throttle | None = None  # why the proxy refused it
    has_images: bool = False  # whether `before` and `after` are known; None is an absent item
    before: Item | None = None
    after: Item | None = None  # computed here, so for cost and routing only: never served
    visible_at: dict[str, float] | None = None  # its turn in each global index's queue
    lag: dict[str, float] | None = None  # seconds held from each index that it changes; "" is the table
    stale: list[StaleRow] | None = None

    _read: Read | None = None
    _write: Write | None = None

    def __init__(self, kind: Kind, reference: str, params: Json) -> None:
        self.kind = kind
        self.reference = reference  # the table's name or ARN, as sent
        self.table_name = table_name(reference)
        self.params = params

    def bind(self, table: Table) -> None:
        """Reads the action in the light of its table. Raises Unmodelled."""
        if self.index_name is not None:
            self.index = table.indexes.get(self.index_name)
            if self.index is None:
                raise Unmodelled("unknown_index")
        if self.statement is not None:
            self.kind, self.params = partiql.translate(self.parsed, self.statement, table)
        if not self.kind.is_paged:
            self.key = table.keys.key_of(self.key_source)
            if self.key is None:
                raise Unmodelled("invalid_key")
        self.table = table

    @property
    def key_source(self) -> Item | None:
        return self.params.get("Item" if self.kind is Kind.PUT else "Key")

    def read(self) -> Read:
        """A bound Get, Query or Scan, parsed. Raises Unmodelled."""
        if self._read is None:
            assert self.table is not None
            self._read = parse_read(self.kind, self.params, self.table, self.index)
        return self._read

    def write(self) -> Write:
        """A bound Put, Update, Delete or ConditionCheck, parsed. Raises Unmodelled."""
        if self._write is None:
            assert self.table is not None
            self._write = parse_write(self.kind, self.params, self.table)
        return self._write

    def limit_to(self, items: int) -> None:
        """Lowers the Limit of a Query, Scan or SELECT, in the call's parameters too."""
        for params in (self.params, self.statement or {}):
            params["Limit"] = items
        self._read = None

    def partition(self) -> Key | None:
        """The partition key that it addresses: the index's for an index Query, and None for a Scan."""
        if self.key is not None:
            return self.key[:1]
        return self.read().partition if self.table is not None and self.kind is Kind.QUERY else None

    def partition_text(self) -> str | None:
        """What a rule's `key_prefix` is held against."""
        partition = self.partition()
        return None if partition is None else scalar_text(partition[0])

    def address(self) -> str:
        """Names what a bound action is aimed at, for repeatable draws."""
        return f"{self.table_name}/{self.index_name or ''}/{key_text(self.key or ())}"
