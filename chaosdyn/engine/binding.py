"""Ties each action of a call to its table and to the rules for that table."""

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.calls import Shape
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.engine.exchange import Exchange
from chaosdyn.engine.schemas import Schemas
from chaosdyn.policy.rulebook import NO_RULES, RuleBook, TableRules

type Bound = list[tuple[Action, TableRules]]

_SIGNS_OF_CHANGE = ("unknown_index", "invalid_key")


async def bind(exchange: Exchange, rulebook: RuleBook, schemas: Schemas) -> Bound:
    """Leaves out what can't be modelled. A table with no rule is never described, but may still have held writes."""
    call = exchange.call
    bound: Bound = []
    failed: set[str] = set()
    for action in call.actions:
        reference = (call.caller.tenant, action.reference)
        rules = rulebook.for_table(action.table_name)
        # A token of ours must still work after a restart with another policy.
        needed = rules is not None or (action.statement is not None and "NextToken" in action.statement)
        table: Table | None = schemas.fresh(reference) if needed else schemas.cached(reference)
        if (table is None and not needed) or action.reference in failed:
            continue
        try:
            if table is None:
                failed.add(action.reference)
                table = await schemas.describe(reference, exchange)
                failed.remove(action.reference)
            try:
                action.bind(table)
            except Unmodelled as error:
                if not (needed and error.cause in _SIGNS_OF_CHANGE and schemas.doubt(reference)):
                    raise
                action.bind(await schemas.describe(reference, exchange))
        except Unmodelled as error:
            exchange.unmodelled(action.table_name, error.cause)
        else:
            # Looked up again, as the rules may have changed while the table was described.
            bound.append((action, rulebook.for_table(action.table_name) or NO_RULES))
    if call.shape is not Shape.SINGLE and _repeats_an_item(exchange, bound):
        exchange.unmodelled(bound[0][0].table_name, "repeated_key")
        return []
    return bound


def _repeats_an_item(exchange: Exchange, bound: Bound) -> bool:
    """DynamoDB refuses such a call whole. Holding back one of the pair would hide that."""
    items = [(action.table, action.key) for action, _ in bound if action.key is not None]
    reads_by_statement = exchange.call.operation == "BatchExecuteStatement" and all(a.kind.is_read for a, _ in bound)
    return len(set(items)) < len(items) and not reads_by_statement
