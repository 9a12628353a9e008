"""Routes each call to the checkers that can care, and survives those that crash."""

import logging
from traceback import format_tb

from chaosdyn.dynamo.calls import Shape
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.values import Json
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import (
    ANY,
    APPLIED,
    GOT,
    HELD,
    MAY_BE_APPLIED,
    NOT_THROTTLED,
    PAGE,
    RETRIED,
    STALE,
    THROTTLED,
    UNPROCESSED,
    UNREADABLE,
    UPDATED,
    Checker,
)
from chaosdyn.observe.findings.docket import Docket, KeyLabel
from chaosdyn.observe.findings.double_apply import DoubleApply
from chaosdyn.observe.findings.dropped_unprocessed import DroppedUnprocessed
from chaosdyn.observe.findings.duplicate_unique import DuplicateUnique
from chaosdyn.observe.findings.gave_up import GaveUp
from chaosdyn.observe.findings.hot_key import HotKey
from chaosdyn.observe.findings.no_backoff import NoBackoff
from chaosdyn.observe.findings.read_your_write import ReadYourWrite
from chaosdyn.observe.findings.stale_overwrite import StaleOverwrite
from chaosdyn.observe.findings.stopped_at_empty_page import StoppedAtEmptyPage
from chaosdyn.observe.findings.suspicion import SuspiciousChecker
from chaosdyn.observe.gauges import Gauges
from chaosdyn.observe.labels import Labels
from chaosdyn.observe.tally import Tally
from chaosdyn.observe.trace import Trace
from chaosdyn.policy.rulebook import RuleBook

CHECKERS: tuple[type[Checker], ...] = (
    DroppedUnprocessed,
    DoubleApply,
    DuplicateUnique,
    StaleOverwrite,
    ReadYourWrite,
    NoBackoff,
    GaveUp,
    StoppedAtEmptyPage,
    HotKey,
)

# Notes follow this many throttled calls a tick, which keeps a storm cheap. Failures don't depend on it.
MOST_THROTTLES = 100

_UPDATE = Kind.UPDATE

log = logging.getLogger(__name__)


class Judge:
    def __init__(self, rulebook: RuleBook, tally: Tally) -> None:
        self._docket = Docket(rulebook, tally)
        self._checkers = [checker(self._docket) for checker in CHECKERS]
        self._suspicious = [checker for checker in self._checkers if isinstance(checker, SuspiciousChecker)]
        self._routes: dict[int, list[Checker]] = {}
        self._throttles = 0  # in this tick
        self._crashed: set[str] = set()

    @property
    def last_due(self) -> float:
        return max((checker.last_due for checker in self._suspicious), default=0.0)

    def see(self, event: Event, trace: Trace) -> None:
        docket = self._docket
        if trace.outcome == "throttled":
            self._throttles += 1
            storm = self._throttles > MOST_THROTTLES and not docket.rulebook.policy.expect.promote
            signals = ANY if storm else ANY | THROTTLED
        else:
            signals = _signals(event, trace)
        if trace.caller.attempt > 1 and event.call.shape is Shape.BATCH:
            signals |= RETRIED
        if docket.rerouted:
            self._routes.clear()
            docket.rerouted = False
        if (route := self._routes.get(signals)) is None:
            route = self._routes[signals] = [checker for checker in self._checkers if signals & checker.wakes_on]
        for checker in route:
            try:
                checker.see(event, trace)
            except Exception as error:
                self._note_crash(checker, error)

    def follow_policy(self) -> None:
        for checker in self._checkers:
            checker.follow_policy()

    def inspect(self, gauges: Gauges, now: float) -> None:
        self._throttles = 0
        for checker in self._checkers:
            try:
                checker.inspect(gauges, now)
            except Exception as error:
                self._note_crash(checker, error)

    def take_records(self, labels: Labels, key_label: KeyLabel) -> list[Json]:
        records = self._docket.take_records(labels, key_label)
        for checker in self._suspicious:
            try:
                records += checker.take_records(labels, key_label)
            except Exception as error:
                self._note_crash(checker, error)
        return records

    def _note_crash(self, checker: Checker, error: Exception) -> None:
        self._docket.doubt(checker.kind, "", "crash")
        if checker.kind not in self._crashed:
            self._crashed.add(checker.kind)
            # The exception's own text may quote an item.
            where = "".join(format_tb(error.__traceback__))
            log.error(
                "the %s checker crashed with %s, a bug in chaosdyn\n%s", checker.kind, type(error).__name__, where
            )


def _signals(event: Event, trace: Trace) -> int:
    """Of a call that was not throttled."""
    signals = ANY | NOT_THROTTLED
    for action in event.call.actions:
        if action.outcome in MAY_BE_APPLIED:
            if action.kind.changes_item:
                signals |= UPDATED | APPLIED if action.kind is _UPDATE else APPLIED
            elif action.kind.is_paged and trace.status == 200:
                signals |= PAGE
            elif action.key is not None:
                signals |= GOT
    if trace.held:
        signals |= HELD
    if trace.unprocessed:
        signals |= UNPROCESSED
    if trace.status == 200:
        if trace.stale:
            signals |= STALE
        if event.call.problem is not None:
            signals |= UNREADABLE
    return signals
