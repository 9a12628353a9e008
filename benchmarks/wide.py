"""Every operation through each door, at two sizes ten times apart; and small calls beside large ones.

Usage: python -m benchmarks.wide [WORD...]      only the rows whose names hold one of the words
Needs nginx. Times are the CPU of a real proxy. Memory is the peak that Python allocates for one modelled call.
"""

import asyncio
import sys
import tracemalloc
from contextlib import ExitStack
from statistics import quantiles
from time import monotonic

import orjson
import uvloop

from benchmarks.rig import nginx, proxies
from benchmarks.rig.cases import CASES, LARGE, key, row
from benchmarks.rig.client import Client, headers_for
from benchmarks.rig.figures import cpu_seconds, require, show
from benchmarks.rig.orders import TABLE
from chaosdyn.policy.schema import Policy
from chaosdyn.proxy.messages import Peer, Request
from chaosdyn.proxy.service import Service
from chaosdyn.proxy.settings import Settings
from tests.support.isolation import isolate
from tests.support.proxy import DOORS

SECONDS = 0.1
MOST_GROWTH = 15  # for ten times the input, which no longer fits the processor's caches
MOST_WAIT_MS = 250
HELD = {"TableName": TABLE, "Item": row(0)}
SMALL = {"TableName": "Small", "Key": key(0)}


async def succeed(send, operation, body):
    reply = await send(operation, body)
    require(reply.status == 200, f"{operation} got {reply.body[:300]}")


def set_up(proxy, policy):
    proxy.apply(**policy)
    proxy.api("POST", "reset", {})
    return Client(proxy.url)


def require_modelled(proxy, work):
    summary = proxy.api("GET", "status")["summary"]
    require(not summary["unmodelled"], f"{work.operation} was not modelled: {summary['unmodelled']}")
    stale = work.reads and work.operation != "TransactGetItems"
    require(summary["stale_reads" if stale else "writes_held"], f"nothing was held from {work.operation}")


async def cpu_us(proxy, work, modelled):
    client = set_up(proxy, work.policy if modelled else {})
    if work.reads:
        await succeed(client.call, "PutItem", HELD)

    def round_of_calls():
        return asyncio.gather(*(succeed(client.call, work.operation, work.body()) for _ in range(work.connections)))

    await round_of_calls()
    deadline, before, rounds = monotonic() + SECONDS, cpu_seconds(proxy.process), 0
    while rounds < 2 or monotonic() < deadline:
        await round_of_calls()
        rounds += 1
    spent = cpu_seconds(proxy.process) - before
    client.close()
    if modelled:
        require_modelled(proxy, work)
    return spent / rounds / work.connections * 1e6


def in_process(backend, work):
    """The service behind the doors, and a way to call it."""
    service = Service(Settings(upstream=backend), None)
    service.engine.apply(Policy.model_validate(work.policy))
    return service, lambda name, body: service.gateway.handle(Request(b"POST", b"/", headers_for(name), body), Peer())


async def peak_kb(backend, work):
    service, send = in_process(backend, work)
    if work.reads:
        await succeed(send, "PutItem", orjson.dumps(HELD))
    await succeed(send, work.operation, work.body())
    bodies = [work.body() for _ in range(work.connections)]
    tracemalloc.start()
    await asyncio.gather(*(succeed(send, work.operation, body) for body in bodies))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    service.route.close()
    return peak / 1000


async def growth(name, doors, backend, answer_with):
    build, size = CASES[name]
    figures = []
    for work in (build(size), build(size * 10)):
        answer_with(work.replies)
        times = [await cpu_us(proxy, work, modelled) for proxy in doors for modelled in (False, True)]
        figures.append([*times, await peak_kb(backend, work)])
    pairs = list(zip(*figures, strict=True))
    columns = "".join(f"{small:9,.0f} {large:<9,.0f}" for small, large in pairs)
    show(name, columns, max(large / small for small, large in pairs), most=MOST_GROWTH)


async def beside(name, proxy, answer_with):
    work = LARGE[name]()
    answer_with(work.replies)
    large, small, waits = set_up(proxy, work.policy), Client(proxy.url), []
    if work.reads:
        await succeed(large.call, "PutItem", HELD)

    async def stream():
        deadline = monotonic() + 2
        while monotonic() < deadline:
            await succeed(large.call, work.operation, work.body())

    streaming = asyncio.create_task(stream())
    while not streaming.done():
        began = monotonic()
        await succeed(small.call, "DeleteItem", SMALL)
        waits.append((monotonic() - began) * 1000)
        await asyncio.sleep(0.005)
    await streaming
    require_modelled(proxy, work)
    figures = f"{len(waits):4} calls, median {quantiles(waits)[1]:5.1f} ms, longest {max(waits):5.0f} ms"
    show(f"beside {name}", figures, max(waits) / MOST_WAIT_MS, most=1)


async def main(words):
    def chosen(names):
        return [name for name in names if not words or any(word.lower() in name.lower() for word in words)]

    isolate()
    with ExitStack() as stack:
        backend, answer_with = stack.enter_context(nginx.file_backend())
        doors = [stack.enter_context(proxies.chaosdyn("--upstream", backend, "--door", door)) for door in DOORS]
        titles = [*(f"{door}, {mode}" for door in DOORS for mode in ("passing", "modelled")), "memory, KB"]
        show("us of CPU a call", "".join(f"{title:^19}" for title in titles) + " growth")
        for name in chosen(CASES):
            await growth(name, doors, backend, answer_with)
        print(f"\nSmall calls at the fast door, against a longest wait of {MOST_WAIT_MS} ms")
        for name in chosen(f"beside {name}" for name in LARGE):
            await beside(name.removeprefix("beside "), doors[0], answer_with)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
