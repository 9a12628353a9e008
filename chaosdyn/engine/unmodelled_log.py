"""Logs what could not be modelled, each table and cause at most once a minute."""

import logging

from cachetools import TTLCache

log = logging.getLogger("chaosdyn")


class UnmodelledLog:
    def __init__(self) -> None:
        self._said: TTLCache[tuple[str, str], bool] = TTLCache(maxsize=100, ttl=60)

    def note(self, table: str, cause: str) -> None:
        table = table[:255]
        if (table, cause) not in self._said and len(self._said) < self._said.maxsize:
            self._said[table, cause] = True
            log.warning("Passed a call%s through unmodelled: %s", f" on {table!r}" if table else "", cause)
