import gc
import tracemalloc
from functools import partial
from math import inf
from random import Random

import pytest

from chaosdyn.dynamo.schema import Table
from chaosdyn.lag import log as log_module
from chaosdyn.lag.layout import Layout
from chaosdyn.lag.log import WriteLog
from chaosdyn.lag.orders import HASHED, MINISTACK
from chaosdyn.lag.view import ANYWHERE, View
from tests.support.tables import described, item

TABLE = Table.parse(described(gsis={"ByG": "g r:N"}))
LAYOUT = Layout(TABLE, TABLE.indexes["ByG"])
RANK = HASHED.query


def new_view():
    return View("T", LAYOUT, "ByG", None)


@pytest.mark.parametrize("seed", range(20))
def test_a_view_shows_the_oldest_snapshot_left_however_holds_come_and_go(seed, monkeypatch):
    monkeypatch.setattr(log_module, "COMPRESS_FROM", 8000)
    rng, log, view, now = Random(seed), WriteLog(), new_view(), 0
    expected = {}  # each hold's key, snapshot and time of release, oldest first
    for version in range(400):
        step = rng.random()
        if step < 0.6:
            key = rng.choice("abcdef")
            row = rng.choice([None, item(pk=key), *[item(pk=key, g="x", r=rng.randrange(3), v="v" * version)] * 4])
            (hold,) = log.append((key,), row, [view], now)
            log.schedule(hold, due := now + rng.choice([1, 5, 20, inf]))
            expected[hold] = (key,), row, due
        elif step < 0.75 and expected:
            log.remove(hold := rng.choice(list(expected)))
            del expected[hold]
        elif step < 0.8 and expected:
            assert log.shrink_to(log.size - 1) == [view]
            del expected[next(iter(expected))]
        else:
            log.sweep(now := now + 1)
            expected = {hold: facts for hold, facts in expected.items() if facts[2] > now}
        shown = {key: row for key, row, _ in reversed(expected.values())}
        assert {key: hold.entry.item() for key, hold in view.oldest.items()} == shown
        places = filter(None, map(LAYOUT.keys.key_of, shown.values()))
        assert [hold.place for hold in view.ghosts(RANK)] == sorted(places, key=partial(RANK, LAYOUT))
    assert (log.release([view]), log.size) == (len(expected), 0)


def test_a_snapshot_stays_until_the_last_view_lets_go_and_the_cap_frees_it_from_all():
    log, views = WriteLog(), [new_view(), new_view()]
    first, second = log.append(("a",), item(pk="a"), views, 0)
    log.append(("b",), item(pk="b"), views, 0)
    log.remove(first)
    assert second.entry.item() == item(pk="a")
    log.shrink_to(0)
    assert (log.size, log.released_early) == (0, 2)


def test_where_newer_versions_lie_is_remembered_until_the_key_s_last_hold_goes():
    log, view = WriteLog(), new_view()
    (first,), (second,) = (log.append(("a",), None, [view], 0) for _ in range(2))
    view.note_version(("a",), ("x",))
    log.remove(first)
    assert (view.keys_reaching(("x",)), view.keys_reaching(("y",))) == (1, 0)
    for number in range(50):
        view.note_version(("a",), (f"p{number}",))
    assert (view.keys_reaching(("y",)), second.reach[-1], len(second.reach)) == (1, ANYWHERE, 5)
    log.remove(second)
    assert view.keys_reaching(("x",)) == 0


@pytest.mark.parametrize("cap", [inf, 2_000_000], ids=["all kept", "at the cap"])
@pytest.mark.parametrize(("blob", "padding"), [(0, 0), (1000, 0), (0, 2000)])
def test_the_size_that_the_log_states_is_the_memory_that_it_takes(blob, padding, cap):
    log, view = WriteLog(), new_view()
    view.ghosts(MINISTACK.query)
    gc.collect()
    tracemalloc.start()
    for number in range(3000):
        row = item(pk=f"customer-{number:08}", g=f"user{number}@{'x' * padding}.test", r=number, blob="x" * blob)
        (hold,) = log.append(key := TABLE.keys.key_of(row), row, [view], float(number))
        view.note_version(key, (f"new{number}@example.test",))
        log.schedule(hold, number + 3600.0)
        log.shrink_to(cap)
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.7 < taken / log.size < 1.3
