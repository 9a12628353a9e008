"""Requests a second, CPU, latency and start-up, against stock mitmdump and nginx in the same run.

Usage: python -m benchmarks.throughput [--seconds 5] [SECTION...]
Needs wrk and nginx. Each row checks in the proxy's own metrics that the work it names was really done.
"""

import argparse
import asyncio
import json
from functools import cached_property
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic

import uvloop

from benchmarks.rig import nginx, proxies
from benchmarks.rig.orders import GETS, PUTS, QUERY, REPLIES, TABLE
from benchmarks.rig.wrk import HEADERS, load
from chaosdyn.proxy.origin import Origin
from chaosdyn.proxy.pool import Pool
from chaosdyn.proxy.route import post
from tests.support.certificates import loopback_certificate

SECTIONS = ("passing", "chaos", "hooks", "latency", "tls", "startup", "hot_index")


def show(name, figures, ratio=None, *, least=None, most=None):
    verdict = ""
    if ratio is not None:
        met = (least is None or ratio >= least) and (most is None or ratio <= most)
        target = " and ".join(f"{sign} {bound:.3g}x" for sign, bound in ((">=", least), ("<=", most)) if bound)
        verdict = f"{ratio:6.2f}x   target {target}{'' if met else '   MISSED'}"
    print(f"{name:<40}{figures:<36}{verdict}".rstrip(), flush=True)


def rate(result):
    return f"{result.rate:7,.0f} req/s {result.cpu_us:6.0f} us CPU each"


def require(condition, what):
    if not condition:
        raise SystemExit(f"Not a valid measurement: {what}")


class Bench:
    def __init__(self, backend, directory, seconds):
        self.backend, self.directory, self.seconds = backend, directory, seconds

    def measure(self, url, process, operation="GetItem", bodies=GETS, **options):
        load(url, operation, bodies, seconds=1, **options)
        return load(url, operation, bodies, seconds=self.seconds, process=process, **options)

    def passed_through(self, url, process, **options):
        result = self.measure(url, process, **options)
        require(not result.refused, f"{result.refused} calls were refused")
        return result

    def chaosdyn(self, *arguments, **policy):
        return proxies.chaosdyn("--upstream", self.backend, *arguments, policy=policy)

    @cached_property
    def stock(self):
        with proxies.stock_mitmdump(self.backend, self.directory) as (url, process):
            result = self.passed_through(url, process)
        show("stock mitmdump", rate(result))
        return result

    @cached_property
    def plain(self):
        with self.chaosdyn() as proxy:
            return self.passed_through(proxy.url, proxy.process)

    def against_stock(self, name, result, least):
        show(name, rate(result), result.rate / self.stock.rate, least=least)

    def passing(self):
        self.against_stock("pass-through", self.plain, 8)
        with nginx.plain_proxy(self.backend) as (url, process):
            result = self.passed_through(url, process)
        show("CPU against nginx as a plain proxy", rate(result), self.plain.cpu_us / result.cpu_us, most=4)

    def chaos(self):
        with self.chaosdyn(capacity=[{"table": TABLE, "scale": 0.01}]) as proxy:
            result = self.measure(proxy.url, proxy.process, "PutItem", PUTS)
            throttled = proxy.metric("chaosdyn_throttles_total")
            require(throttled >= result.refused > 0.9 * result.requests, "too few writes were throttled")
        self.against_stock("throttled writes", result, 8)

        with self.chaosdyn(lag=[{"table": TABLE, "delay": "1s"}], capacity=[{"table": TABLE, "scale": 100}]) as proxy:
            result = self.passed_through(proxy.url, proxy.process, operation="PutItem", bodies=PUTS)
            self.require_modelled(proxy, "chaosdyn_own_reads_total", result)
        self.against_stock("writes with lag and capacity modelled", result, 4)

        with self.chaosdyn(lag=[{"table": TABLE, "delay": "hold"}]) as proxy:
            proxy.db.put_item(**PUTS[4])
            require(proxy.db.query(**QUERY)["Count"] == 9, "the held row was not hidden")
            result = self.passed_through(proxy.url, proxy.process, operation="Query", bodies=[QUERY])
            self.require_modelled(proxy, "chaosdyn_stale_reads_total", result)
        self.against_stock("a 10-item query with a held row", result, 3)

    def require_modelled(self, proxy, metric, result):
        require(proxy.metric(metric) >= result.requests, f"{metric} is lower than the number of calls")
        require(not proxy.metric("chaosdyn_unmodelled_total"), "some calls were not modelled")

    def hooks(self):
        with self.chaosdyn("--door", "hooks") as proxy:
            self.against_stock("pass-through by the hook door", self.passed_through(proxy.url, proxy.process), 0.8)

    def latency(self):
        direct = self.passed_through(self.backend, None, connections=1)
        with proxies.stock_mitmdump(self.backend, self.directory) as (url, process):
            stock = self.passed_through(url, process, connections=1)
        with self.chaosdyn() as proxy:
            ours = self.passed_through(proxy.url, proxy.process, connections=1)
        for name in ("median", "p99"):
            added, theirs = (getattr(each, f"{name}_us") - getattr(direct, f"{name}_us") for each in (ours, stock))
            figures = f"{added:7,.0f} us, mitmdump {theirs:,.0f} us"
            show(f"added latency, one connection, {name}", figures, added / theirs, most=1 / 3)

    def tls(self):
        certificate = loopback_certificate(self.directory)
        with nginx.canned_backend(REPLIES, certificate) as backend:
            aws = ("--upstream", "aws", "--aws-endpoint", backend, "--table", TABLE)
            settings = {"policy": {"expires": "1h"}, "AWS_CA_BUNDLE": str(certificate.ca)}
            with proxies.chaosdyn(*aws, **settings) as proxy:
                signed = self.passed_through(proxy.url, proxy.process)
            with proxies.chaosdyn(*aws, "--forward", **settings) as proxy:
                with proxies.through_connect(proxy.url, backend) as url:
                    forward = self.passed_through(url, proxy.process)
                require(not proxy.metric("chaosdyn_unmodelled_total"), "the caller was taken for a stranger")
        show("re-signing over TLS, against plain", rate(signed), signed.rate / self.plain.rate, least=0.5)
        show("forward mode, against plain", rate(forward), forward.rate / self.plain.rate, least=0.5)

    def hot_index(self):
        # The index's queue takes a few seconds to fill, and until then every write is accepted.
        with self.chaosdyn(capacity=[{"table": TABLE}]) as proxy:
            accepted = uvloop.run(_offer(proxy.url, per_second=2000, settle=4, seconds=self.seconds))
        show(
            "a hot index offered 2,000 writes a second",
            f"{accepted:7,.0f} WCU/s",
            accepted / 1000,
            least=0.95,
            most=1.05,
        )

    def startup(self):
        def seconds(start):
            began = monotonic()
            with start():
                return monotonic() - began

        starts = (self.chaosdyn, lambda: proxies.stock_mitmdump(self.backend, self.directory), proxies.chaosdyn)
        ours, stock, embedded = map(median, zip(*([seconds(start) for start in starts] for _ in range(3)), strict=True))
        show("start-up", f"{ours:7.2f} s, mitmdump {stock:.2f} s", ours / stock, most=1.5)
        show("start-up with the embedded emulator", f"{embedded:7.2f} s")


async def _offer(url, per_second, settle, seconds):
    """Writes at a steady rate, with no retries. Returns how many a second were accepted once settled."""
    pool = Pool(Origin.parse(url), None)
    headers = {name.encode(): value.encode() for name, value in HEADERS.items()}
    headers |= {b"Host": b"localhost", b"X-Amz-Target": b"DynamoDB_20120810.PutItem"}
    requests = [post(b"/", headers, json.dumps(body).encode()) for body in PUTS]
    began, schedule, accepted = monotonic(), iter(range(per_second * (settle + seconds))), []

    async def write():
        for number in schedule:
            await asyncio.sleep(max(0, began + number / per_second - monotonic()))
            if (await pool.send(requests[number % len(requests)], 10)).status == 200:
                accepted.append(number)

    await asyncio.gather(*(write() for _ in range(32)))
    require(monotonic() - began < 1.02 * (settle + seconds), "the load fell behind its schedule; is the machine busy?")
    pool.close()
    return sum(number >= per_second * settle for number in accepted) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=5, help="the length of each measurement")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"from: {', '.join(SECTIONS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {min(unknown)}")
    proxies.isolate()
    with TemporaryDirectory() as directory, nginx.canned_backend(REPLIES) as backend:
        bench = Bench(backend, directory, arguments.seconds)
        for section in arguments.sections or SECTIONS:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
