"""Routes each call to the checkers that can care, and survives those that crash."""

import logging
from traceback import format_tb

from chaosdyn.dynamo.actions import Outcome
from chaosdyn.dynamo.calls import Shape
from chaosdyn.dynamo.values import Json
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import (
    ANY,
    APPLIED,
    HELD,
    PAGE,
    RETRIED,
    STALE,
    THROTTLED,
    UNPROCESSED,
    UNREADABLE,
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

_MAY_BE_APPLIED = (Outcome.DONE, Outcome.UNKNOWN)

log = logging.getLogger(__name__)


class Judge:
    def __init__(self, rulebook: RuleBook, tally: Tally) -> None:
        self._docket = Docket(rulebook, tally)
        self._checkers = [checker(self._docket) for checker in CHECKERS]
        self._suspicious = [checker for checker in self._checkers if isinstance(checker, SuspiciousChecker)]
        self._crashed: set[str] = set()

    @property
    def last_due(self) -> float:
        return max((checker.last_due for checker in self._suspicious), default=0.0)

    def see(self, event: Event, trace: Trace) -> None:
        signals = ANY
        if trace.outcome == "throttled":
            signals |= THROTTLED
        else:
            for action in event.call.actions:
                if action.outcome in _MAY_BE_APPLIED:
                    if action.kind.changes_item:
                        signals |= APPLIED
                    elif action.kind.is_paged and trace.status == 200:
                        signals |= PAGE
            if trace.unprocessed:
                signals |= UNPROCESSED
            if trace.held:
                signals |= HELD
            if trace.stale and trace.status == 200:
                signals |= STALE
            if event.call.problem is not None and trace.status == 200:
                signals |= UNREADABLE
        if trace.caller.attempt > 1 and event.call.shape is Shape.BATCH:
            signals |= RETRIED
        for checker in self._checkers:
            if signals & checker.wakes_on:
                try:
                    checker.see(event, trace)
                except Exception as error:
                    self._note_crash(checker, error)

    def follow_policy(self) -> None:
        for checker in self._checkers:
            checker.follow_policy()

    def inspect(self, gauges: Gauges, now: float) -> None:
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
