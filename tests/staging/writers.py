"""Clients that send each write once, and keep what they were told of it."""

import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from urllib.parse import urlsplit

from tests.staging.history import Told, name_of
from tests.staging.ledger import writes_in
from tests.support.scripted_backend import Connection, request
from tests.support.tables import item

TABLES = RULED, PLAIN = "Orders", "Audit"
WRITERS = 12


def make_call(number):
    """Keys collide, so that writes race. Every write differs, as its serial is in its item, amount or key."""
    dice = random.Random(number)
    keys = iter(dice.sample(range(200), 25))
    serials = count(number * 100)

    def table():
        return dice.choice((RULED, RULED, RULED, PLAIN))

    def put():
        return {"Item": item(pk=f"k{next(keys)}", status=dice.choice(("new", "paid")), serial=next(serials))}

    def update():
        amount = {"ExpressionAttributeValues": {":amount": {"N": str(next(serials))}}}
        add = {"UpdateExpression": "ADD #total :amount", "ExpressionAttributeNames": {"#total": "total"}}
        return {"Key": item(pk=f"k{next(keys)}")} | add | amount

    def delete():
        return {"Key": item(pk=f"gone{next(serials)}")}

    kinds = {"Put": put, "Update": update, "Delete": delete}
    kind = dice.choice(("Put", "Update", "Update", "Delete", "Batch", "Batch", "Transact"))
    if kind == "Batch":
        entries = {}
        for each in dice.choices(("Put", "Put", "Delete"), k=dice.randint(12, 25)):
            entries.setdefault(table(), []).append({f"{each}Request": kinds[each]()})
        return "BatchWriteItem", {"RequestItems": entries}
    if kind == "Transact":
        entries = [{each: {"TableName": table()} | kinds[each]()} for each in dice.choices(list(kinds), k=8)]
        return "TransactWriteItems", {"TransactItems": entries, "ClientRequestToken": str(number)}
    return f"{kind}Item", {"TableName": table()} | kinds[kind]()


class Writers:
    """`told` has each write's fate. `endings` counts calls by how they ended, and `writes` names theirs."""

    def __init__(self, url, ca):
        self.told, self.endings, self.writes = {}, Counter(), {}
        self._url, self._ca, self._connections = url, ca, [None] * WRITERS
        self._numbers, self._lock = count(1), threading.Lock()

    def saw(self, words):
        with self._lock:
            return sum(calls for ending, calls in self.endings.items() if words in ending)

    def send(self, calls):
        with self.sending(calls):
            pass

    @contextmanager
    def sending(self, calls):
        """The block runs while they are under way, and ends when they have."""
        with ThreadPoolExecutor(WRITERS) as pool:
            begun = threading.Semaphore(0)
            writers = [pool.submit(self._write, n, calls // WRITERS, begun) for n in range(WRITERS)]
            for _ in range(calls // 4):
                assert begun.acquire(timeout=60)
            yield
            for writer in writers:
                writer.result()

    def close(self):
        for connection in self._connections:
            _close(connection)

    def _write(self, writer, calls, begun):
        for _ in range(calls):
            begun.release()
            self._connections[writer] = self._call(self._connections[writer], next(self._numbers))

    def _call(self, connection, number):
        """Returns the connection, if it can be used again."""
        operation, params = make_call(number)
        # The space lets a client leave after the whole of its JSON, yet short of the length that it promised.
        data = request(json.dumps(params).encode() + b" ", operation=operation, path=urlsplit(self._url).path)
        reply, unprocessed, told, ending = None, [], Told.REFUSED, "no connection"
        with suppress(OSError):
            if connection is None:
                connection = Connection(self._url)
                connection.start_tls("localhost", self._ca)
            if number % 41 == 0:
                ending = "client left mid-request"
                connection.send(data[: -1 if number % 2 else -20])
            elif number % 43 == 0:
                told, ending = Told.UNKNOWN, "client left before the reply"
                connection.send(data)
            else:
                told, ending = Told.UNKNOWN, "dropped"
                reply = connection.ask(data)
        if reply is not None:
            told, ending, unprocessed = _read(reply)
        names = list(map(name_of, writes_in(operation, params)))
        with self._lock:
            self.told |= dict.fromkeys(names, told) | dict.fromkeys(unprocessed, Told.REFUSED)
            self.endings[f"{operation} {ending}"] += 1
            self.writes.setdefault(ending, set()).update(names)
        if reply is None or reply.headers["Connection"] == "close":
            return _close(connection)
        return connection


def _read(reply):
    payload = json.loads(reply.body)
    if reply.start == 200:
        left = writes_in("BatchWriteItem", {"RequestItems": payload.get("UnprocessedItems", {})})
        return Told.ACKNOWLEDGED, "200 partial" if left else "200 whole", list(map(name_of, left))
    ending = f"{reply.start} {payload['__type'].partition('#')[2]} {payload.get('message', '')}"
    # Only a 500 leaves the outcome open. A 503 is the proxy's word that nothing was sent.
    return Told.UNKNOWN if reply.start == 500 else Told.REFUSED, ending, []


def _close(connection):
    if connection is not None:
        connection.__exit__()
