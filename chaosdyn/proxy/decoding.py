"""Bodies to calls, in such a way that other calls don't wait for the slow ones."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from chaosdyn.dynamo import partiql
from chaosdyn.dynamo.calls import Call, Caller
from chaosdyn.dynamo.expressions import parsing
from chaosdyn.engine.pace import Pace
from chaosdyn.proxy.limits import check_nesting

_OF_MANY_STATEMENTS = ("BatchExecuteStatement", "ExecuteTransaction")

# Parsing is pure Python, so the interpreter goes on switching to the event loop. More threads would only crowd it out.
_worker = ThreadPoolExecutor(1, "parsing")


def warm_up() -> None:
    """Builds the parsers in the background, so that neither start-up nor the first call that needs one waits."""
    for language in (parsing.LANGUAGE, partiql.LANGUAGE):
        _worker.submit(language.parser)


async def decode_large(operation: str, body: bytes, caller: Caller) -> Call:
    """Raises Refusal."""
    pace = Pace()
    if operation in _OF_MANY_STATEMENTS:
        call = await asyncio.get_running_loop().run_in_executor(_worker, Call, operation, body, caller)
    else:
        call = Call(operation, body, caller)
    await pace.give_way()
    check_nesting(call)
    await pace.give_way()
    return call
