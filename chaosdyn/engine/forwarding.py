"""Sends a call to the backend, once, and learns from the answer."""

import re
from contextlib import suppress

from chaosdyn.dynamo import partial
from chaosdyn.dynamo.actions import Outcome
from chaosdyn.dynamo.calls import DATA_OPERATIONS, Shape
from chaosdyn.dynamo.outcomes import mark, record_outcomes
from chaosdyn.dynamo.replies import Reply
from chaosdyn.dynamo.schema import table_name
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.engine.clock import Clock
from chaosdyn.engine.exchange import Exchange
from chaosdyn.engine.schemas import Schemas
from chaosdyn.engine.tokens import Tokens

# Operations that neither read nor write items, so that there is nothing to model.
_CONTROL_PLANE = re.compile(
    r"(Describe|List|Enable|Disable|Export|Tag|Untag)\w+|Get(Records|ShardIterator)"
    r"|(Create|Update|Delete|Get|Put)\w*(Table|Backup|TimeToLive|Policy|Insights|Streaming)\w*"
)


def withhold(exchange: Exchange) -> Reply | None:
    """Takes throttled actions out of the call. Returns the reply if that leaves nothing to send."""
    call, throttle = exchange.call, None
    for action in call.actions:
        if action.throttle is not None:
            action.outcome = Outcome.UNPROCESSED
            throttle = throttle or action.throttle
    if throttle is None:
        return None
    can_split = call.shape is Shape.BATCH and exchange.upstream.can_edit
    if can_split and any(action.outcome is Outcome.PENDING for action in call.actions):
        return None
    return partial.refuse_whole(call, throttle)


class Forwarding:
    def __init__(self, schemas: Schemas, clock: Clock) -> None:
        self.tokens = Tokens()
        self._schemas = schemas
        self._clock = clock

    def notice_replay(self, exchange: Exchange) -> None:
        token = exchange.call.token
        exchange.event.replayed = token is not None and self.tokens.knows(token, self._clock.now())

    async def send(self, exchange: Exchange) -> Reply:
        """Sends the actions still pending, and gives each its outcome however that ends."""
        call, event = exchange.call, exchange.event
        sent, withheld, body = call.actions, [], call.body
        if call.shape is Shape.BATCH and (withheld := [a for a in sent if a.outcome is not Outcome.PENDING]):
            sent = [action for action in sent if action.outcome is Outcome.PENDING]
            body = partial.body_with_only(call, sent)
        token = call.token if call.shape is Shape.TRANSACTION and not event.replayed else None
        if token is not None:
            self.tokens.remember(token, self._clock.now())
        try:
            reply = await exchange.forward(body)
            record_outcomes(call, sent, reply)
        except BaseException:
            mark(withheld, Outcome.REFUSED)
            mark(sent, Outcome.UNKNOWN if event.forwarded else Outcome.REFUSED)
            raise
        finally:
            # A transaction that certainly failed is run afresh when its token comes again.
            if token is not None and sent[0].outcome not in (Outcome.DONE, Outcome.UNKNOWN):
                self.tokens.forget(token)
        if reply.status != 200:
            mark(withheld, Outcome.REFUSED)
            if reply.error_code() == "ResourceNotFoundException":
                for action in sent:
                    self._schemas.changed(action.table_name)
        elif withheld:
            reply = partial.with_withheld(call, reply, withheld)
        event.reply = reply
        return reply

    async def send_other(self, exchange: Exchange) -> Reply:
        """Whatever is not a data operation that we could decode."""
        call = exchange.call
        if call.operation in DATA_OPERATIONS:
            exchange.unmodelled("", call.problem or "malformed_request")
        elif not _CONTROL_PLANE.fullmatch(call.operation[:100]):
            exchange.unmodelled("", "unknown_operation")
        reference = call.params.get("TableName")
        if call.operation not in ("CreateTable", "UpdateTable", "DeleteTable") or not isinstance(reference, str):
            return await exchange.forward(call.body)
        try:
            reply = await exchange.forward(call.body)
        finally:
            self._schemas.changed(table_name(reference))
        known_as = (call.caller.tenant, reference)
        if reply.status == 200 and call.operation != "UpdateTable":
            self._schemas.dropped(known_as)
        elif reply.status == 200 and self._schemas.cached(known_as):
            # At once, or an index that is dropped and made again would look unchanged.
            with suppress(Unmodelled):
                await self._schemas.describe(known_as, exchange)
        return reply
