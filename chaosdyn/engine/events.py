"""What the engine tells its observers: one Event for each call, and one Change for each order given."""

from typing import Literal, NamedTuple, Protocol

from chaosdyn.dynamo.calls import Call
from chaosdyn.dynamo.replies import DROPPED, Reply


class Event:
    """What became of each entry of the call is on `call.actions`.

    An event refers to item data, which stays in memory: observers copy what they need and keep no event.
    Most calls set few attributes, so the rest have their defaults on the class.
    """

    sequence: int = 0  # counts from 1, in the order that calls end
    ended: float = 0.0
    seconds: float = 0.0  # real time, whatever the clock
    waited: float = 0.0  # of which on the backend, or on an injected delay; the rest is our overhead
    reply: Reply = DROPPED  # as the caller got it
    forwarded: bool = False  # the request, or part of it, may have reached the backend
    replayed: bool = False  # a transaction whose token was already forwarded, which changes nothing
    matched: tuple[str, ...] = ()  # names of rules
    fired: tuple[str, ...] = ()  # those of them that did something
    faults: tuple[str, ...] = ()  # the kinds of scripted fault that fired
    unmodelled: tuple[tuple[str, str], ...] = ()  # (table or "", cause)
    own_reads: tuple[tuple[str, str], ...] = ()  # (table, purpose)

    def __init__(self, call: Call, started: float) -> None:
        self.call = call
        self.started = started  # by the engine's clock, as `ended` is


type ChangeKind = Literal["policy", "rule_added", "rule_removed", "release", "pause", "resume", "reset", "expired"]


class Change(NamedTuple):
    kind: ChangeKind
    time: float
    detail: str = ""  # the rule's name, for rule_added and rule_removed


class Observer(Protocol):
    def on_event(self, event: Event) -> None: ...

    def on_change(self, change: Change) -> None: ...
