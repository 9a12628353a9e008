"""The seven things that a call can do to a table."""

from enum import StrEnum


class Kind(StrEnum):
    PUT = "Put"
    UPDATE = "Update"
    DELETE = "Delete"
    CHECK = "ConditionCheck"
    GET = "Get"
    QUERY = "Query"
    SCAN = "Scan"

    def __init__(self, name: str) -> None:
        self.is_paged = name in ("Query", "Scan")
        self.is_read = self.is_paged or name == "Get"
        self.changes_item = name in ("Put", "Update", "Delete")
