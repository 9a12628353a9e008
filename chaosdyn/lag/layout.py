"""Where a row lies in a table or index."""

from dataclasses import dataclass

from chaosdyn.dynamo.schema import Index, KeySchema, Table
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Key

# The values of the index's key, then those of the table's. No two rows share a place.
type Place = Key


@dataclass(frozen=True, slots=True)
class Layout:
    keys: KeySchema  # of a place; its hash key is the index's
    key_start: int  # where the table's key begins in a place: 0 unless this is an index

    @classmethod
    def of(cls, table: Table, index: Index | None) -> "Layout":
        if index is None:
            return cls(table.keys, 0)
        size = len(index.keys.attributes)
        return cls(KeySchema(index.keys.attributes + table.keys.attributes, index.keys.hash_size), size)

    def place_of(self, row: Item) -> Place:
        """Raises Unmodelled."""
        place = self.keys.key_of(row)
        if place is None:
            raise Unmodelled("invalid_key")
        return place

    def partition_of(self, item: Item | None) -> Key | None:
        place = self.keys.key_of(item)
        return None if place is None else place[: self.keys.hash_size]

    def cursor_of(self, item: Item) -> Item:
        return {name: item[name] for name, _ in self.keys.attributes}
