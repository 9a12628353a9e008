"""Rebuilds a page: the backend's rows without the held keys, and the ghosts in their places, cut to size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import orjson

from chaosdyn.dynamo.sizes import item_size
from chaosdyn.dynamo.values import Item, Key
from chaosdyn.lag.layout import Place
from chaosdyn.lag.sight import Sight
from chaosdyn.lag.walk import Ghost, Walk

PAGE_BYTES = 1024**2


class Cut(NamedTuple):
    rows: int | None = None
    size: int = PAGE_BYTES


@dataclass(slots=True)
class Page:
    """Rows as evaluated, before any filter or projection."""

    rows: list[Item] = field(default_factory=list)
    full: bool = False  # Limit or 1 MB stopped it, not the end of what was fetched
    touched: bool = False  # a held key has a row or a ghost within what was fetched
    served: dict[Key, Item] = field(default_factory=dict)  # the ghosts among `rows`
    hidden: list[Key] = field(default_factory=list)  # the keys whose rows were dropped from this stretch
    fresh: dict[Key, Item] = field(default_factory=dict)  # the backend's rows for held keys, wherever fetched
    # The ghosts at the end of a full page that the backend has no row at, and the fetched rows beyond them.
    unproven: list[Place] = field(default_factory=list)
    beyond: list[Place] = field(default_factory=list)

    def cut_unproven(self, key_start: int) -> None:
        del self.rows[-len(self.unproven) :]
        while self.unproven:
            del self.served[self.unproven.pop()[key_start:]]


def merge(
    sight: Sight,
    walk: Walk,
    fetched: list[Item],
    end: Item | None,
    cut: Cut,
    shape: Callable[[Item], Item],
    *,
    guarded: bool = True,
) -> Page:
    """`fetched` are the backend's rows from the cursor up to `end`, its own cursor.

    `shape` cuts a snapshot down to a row. Raises WrongOrder if `guarded`.
    """
    page, start = Page(), walk.layout.key_start
    places = list(map(walk.layout.place_of, fetched))
    for place, item in zip(places, fetched, strict=True):
        if sight.hold_of(place[start:]) is not None:
            page.fresh[place[start:]] = item
    first = None
    if walk.has_ghosts(sight):
        if guarded:
            walk.check(places)
        ghosts = walk.ghosts(sight, end)
        first = next(ghosts, None)
    page.touched = first is not None or bool(page.fresh)
    steps = _interleave(walk, places, chain((first,), ghosts)) if first else ((at, None) for at in range(len(places)))
    room, passed = _Room(page.rows, cut.size), 0
    for at, ghost in steps:
        if ghost is None and places[at][start:] in page.fresh:
            page.hidden.append(places[at][start:])
            continue
        row = fetched[at] if ghost is None else shape(ghost.item)
        if not room.takes(row):
            page.full = True
            break
        page.rows.append(row)
        if ghost is not None:
            page.served[ghost.place[start:]] = row
        if ghost is not None and (not at or places[at - 1] != ghost.place):
            page.unproven.append(ghost.place)
            passed = at
        else:
            page.unproven.clear()
        if len(page.rows) == cut.rows:
            page.full = True
            break
    if not page.full:
        page.unproven.clear()
    if page.unproven:
        page.beyond = places[passed:]
    return page


def _interleave(walk: Walk, places: list[Place], ghosts: Iterator[Ghost]) -> Iterator[tuple[int, Ghost | None]]:
    """Each fetched row by its number, and each ghost with the number of the first row that lies beyond it."""
    at = 0
    for ghost in ghosts:
        while at < len(places) and not walk.precedes(ghost.rank, walk.rank(places[at])):
            yield at, None
            at += 1
        yield at, ghost
    for rest in range(at, len(places)):
        yield rest, None


class _Room:
    """The 1 MB of a page. JSON is never shorter than the item and far cheaper to measure, so it goes first."""

    __slots__ = ("_exact", "_rows", "_size", "_used")

    def __init__(self, rows: list[Item], size: int) -> None:
        self._size = size
        self._rows = rows
        self._used = 0
        self._exact = False

    def takes(self, row: Item) -> bool:
        if not self._exact:
            self._used += len(orjson.dumps(row))
            if self._used <= self._size:
                return True
            self._exact, self._used = True, sum(map(item_size, self._rows))
        self._used += item_size(row)
        return self._used <= self._size or (not self._rows and self._size == PAGE_BYTES)
