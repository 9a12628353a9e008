"""The story of one call: bind, scripted faults, admit, snapshot, forward, overlay."""

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.calls import Shape
from chaosdyn.dynamo.outcomes import mark
from chaosdyn.dynamo.replies import VALIDATION, Reply
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.engine import matching, page_faults
from chaosdyn.engine.admission import Admission
from chaosdyn.engine.binding import Bound, bind
from chaosdyn.engine.clock import Clock
from chaosdyn.engine.delays import Delays
from chaosdyn.engine.exchange import Exchange
from chaosdyn.engine.forwarding import Forwarding, withhold
from chaosdyn.engine.lagging import Lagging
from chaosdyn.engine.matching import Governed
from chaosdyn.engine.schemas import Schemas
from chaosdyn.faults.fault import Plan
from chaosdyn.faults.script import Script
from chaosdyn.policy.rulebook import NO_RULES, RuleBook


class Story:
    def __init__(self, rulebook: RuleBook, clock: Clock) -> None:
        self.rulebook = rulebook
        self.lagging = Lagging(rulebook, clock)
        self.admission = Admission(rulebook, clock)
        self.script = Script()
        self.delays = Delays()
        self.schemas = Schemas(self.lagging.table_changed, self._forget)
        self.forwarding = Forwarding(self.schemas, clock)

    async def tell(self, exchange: Exchange) -> Reply:
        call = exchange.call
        if call.shape is Shape.OTHER:
            return await self.forwarding.send_other(exchange)
        bound = await bind(exchange, self.rulebook, self.schemas)
        if call.shape is Shape.TRANSACTION:
            self.forwarding.notice_replay(exchange)
        if not bound:
            return await self.forwarding.send(exchange)
        first, rules = bound[0]
        if first.index and first.index.is_global and call.params.get("ConsistentRead") and rules is not NO_RULES:
            mark(call.actions, Outcome.REFUSED)
            return Reply.error(VALIDATION, "Consistent reads are not supported on global secondary indexes")
        plan = self._plan_faults(exchange, bound)
        if plan is None:
            return await self._serve(exchange, bound)
        serve = self._serve_late if plan.request_delay or plan.reply_delay else self._serve_with_faults
        try:
            return await serve(exchange, bound, plan)
        finally:
            for rule in plan.fired:
                exchange.fired(rule)
                exchange.event.faults += (rule.fault,)

    def _plan_faults(self, exchange: Exchange, bound: Bound) -> Plan | None:
        candidates = matching.fault_rules(exchange, bound, self.rulebook)
        if not candidates:
            return None
        can_edit, replayed = exchange.upstream.can_edit, exchange.event.replayed
        plan = self.script.decide(exchange.call, candidates, self.rulebook.dice, can_edit=can_edit, replayed=replayed)
        for rule in plan.matched:
            exchange.matched(rule)
        if plan.impossible:
            exchange.unmodelled(bound[0][0].table_name, plan.impossible)
        return plan if plan.fired else None

    async def _serve_late(self, exchange: Exchange, bound: Bound, plan: Plan) -> Reply:
        with self.delays.watch(exchange, {rule.name for rule in plan.fired}) as delayed:
            await delayed.wait(plan.request_delay)
            # The rules may have changed meanwhile.
            bound = [(action, self.rulebook.for_table(action.table_name) or NO_RULES) for action, _ in bound]
            reply = await self._serve_with_faults(exchange, bound, plan)
            await delayed.wait(plan.reply_delay)
            return reply

    async def _serve_with_faults(self, exchange: Exchange, bound: Bound, plan: Plan) -> Reply:
        if plan.refusal is not None:
            mark(exchange.call.actions, Outcome.REFUSED)
            return plan.refusal
        if plan.page_limit is not None:
            page_faults.lower_limit(exchange, plan.page_limit)
        reply = await self._serve(exchange, bound)
        if not plan.needs_success:
            return reply
        if reply.status == 200 and (spoiled := await self._spoil(exchange, plan, reply)):
            return spoiled
        self.script.take_back(plan)
        return reply

    async def _spoil(self, exchange: Exchange, plan: Plan, success: Reply) -> Reply | None:
        """What the caller gets in place of a success. None if the fault turns out to have nothing to do."""
        try:
            if plan.page_limit is not None:
                return await page_faults.short_page(exchange, self.lagging, success, plan.page_limit)
            if plan.empty_page:
                return await page_faults.empty_page(exchange, self.lagging, success)
        except Unmodelled as error:
            exchange.unmodelled(exchange.call.actions[0].table_name, error.cause)
        return plan.substitute

    async def _serve(self, exchange: Exchange, bound: Bound) -> Reply:
        governed = matching.capacity_rules(exchange, bound)
        if exchange.event.replayed:
            reply = await self.forwarding.send(exchange)
            if governed and reply.status == 200:
                self.admission.charge_replay(exchange, governed)
            return reply
        if governed:
            self.admission.screen(exchange, governed)
        if refusal := withhold(exchange):
            return refusal
        if all(action.kind.is_read for action, _ in bound):
            return await self._read(exchange, bound[0][0], governed)
        return await self._write(exchange, bound, governed)

    async def _read(self, exchange: Exchange, first: Action, governed: Governed) -> Reply:
        resumed = None
        if first.statement is not None and "NextToken" in first.statement:
            resumed = self.lagging.resume_statement(exchange, first)
        if resumed is not None:
            reply = await resumed
            first.outcome = Outcome.DONE if reply.status == 200 else Outcome.REFUSED
        else:
            reply = await self.forwarding.send(exchange)
            if reply.status == 200:
                if governed and exchange.pace:
                    await exchange.decode(reply)
                reply = await self.lagging.overlay(exchange, reply)
        if governed and reply.status == 200:
            if exchange.pace:
                await exchange.pace.give_way()
            await self.admission.charge_reads(exchange, governed, reply)
        return reply

    async def _write(self, exchange: Exchange, bound: Bound, governed: Governed) -> Reply:
        rule_of = dict(governed)
        writes = [(a, rule_of.get(a)) for a, _ in bound if a.kind.changes_item and a.outcome is Outcome.PENDING]
        if governed and exchange.call.shape is Shape.TRANSACTION:
            await self.admission.read_checked(exchange, governed)
        holds = await self.lagging.snapshot(exchange, writes)
        ticket = None
        try:
            for action, _ in writes:
                _work_out_result(exchange, action)
                if exchange.pace:
                    await exchange.pace.give_way()
            if governed := [(action, rule) for action, rule in governed if action.outcome is Outcome.PENDING]:
                ticket = await self.admission.reserve(exchange, governed)
                if refusal := withhold(exchange):
                    return refusal
            return await self.forwarding.send(exchange)
        finally:
            try:
                if ticket is not None:
                    self.admission.settle(exchange, ticket)
            finally:
                self.lagging.settle(exchange, holds)

    def reset(self) -> None:
        self.lagging.reset()
        self.admission.reset()
        self.script.keep_only(())
        self.schemas.clear()
        self.forwarding.tokens.clear()

    def _forget(self, table: Table) -> None:
        self.lagging.forget(table)
        self.admission.forget(table)


def _work_out_result(exchange: Exchange, action: Action) -> None:
    if action.has_images:
        try:
            action.after = action.write().apply(action.before)
        except Unmodelled as error:
            action.has_images = False
            exchange.unmodelled(action.table_name, error.cause)
