"""A stand-in for DynamoDB that checks signatures, and notes each write in a file before it answers.

Run as `python -m tests.staging.ledger DIRECTORY PORT`. In the directory:

- `tables.json` describes the tables, and `keys/` has a file for each access key that is valid.
- `ledger` gets a line for each write applied. A restart reads the items back from it.
- While `mute` exists, writes are applied and never answered.

It refuses no repeat, not even a transaction's, so whatever is sent twice is noted twice.
"""

import json
import re
import sys
import threading
from itertools import count
from pathlib import Path

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.scripted_backend import ScriptedBackend, ok

AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/\S+, SignedHeaders=(\S+), Signature=(\w+)")


def writes_in(operation, params):
    """Each write of a request, as [table, kind, its own parameters]."""
    if operation == "BatchWriteItem":
        entries = params["RequestItems"].items()
        return [[table, *next(iter(entry.items()))] for table, listed in entries for entry in listed]
    if operation == "TransactWriteItems":
        return [[one["TableName"], kind, one] for entry in params["TransactItems"] for kind, one in entry.items()]
    return [[params["TableName"], operation, params]]


def read_ledger(directory):
    """The notes so far, each with `writes`, `key_id` and `answered`. A line that a kill cut short was not applied."""
    lines = (directory / "ledger").read_text().split("\n")
    return [json.loads(line) for line in lines if line.endswith("]]}")]


def error(name, status=400):
    return ok(json.dumps({"__type": f"ledger#{name}", "message": "ledger"}).encode()).replace(b"200", b"%d" % status, 1)


class Ledger:
    def __init__(self, directory):
        self._directory = directory
        self._tables = json.loads((directory / "tables.json").read_text())
        self._file = (directory / "ledger").open("ab", buffering=0)
        self._lock, self._numbers, self._items = threading.Lock(), count(1), {}
        for note in read_ledger(directory):
            self._apply(note["writes"])

    def answer(self, request):
        key_id, signed, signature = AUTHORIZATION.fullmatch(request.headers["Authorization"]).groups()
        try:
            credentials = Credentials(key_id, *(self._directory / "keys" / key_id).read_text().split())
        except FileNotFoundError:
            return error("UnrecognizedClientException")
        if signature != _signature(request, signed.split(";"), credentials):
            return error("InvalidSignatureException")
        operation, params = request.headers["X-Amz-Target"].partition(".")[2], json.loads(request.body)
        if operation in ("DescribeTable", "GetItem", "BatchGetItem", "Query", "Scan"):
            return ok(json.dumps(self._read(operation, params)).encode())
        return self._write(operation, writes_in(operation, params), key_id)

    def _read(self, operation, params):
        def found(table, keys):
            return [item for key in keys if (item := self._items.get((table, key["pk"]["S"])))]

        if operation == "DescribeTable":
            return {"Table": self._tables[params["TableName"]]}
        if operation == "GetItem":
            items = found(params["TableName"], [params["Key"]])
            return {"Item": items[0]} if items else {}
        if operation == "BatchGetItem":
            return {"Responses": {table: found(table, part["Keys"]) for table, part in params["RequestItems"].items()}}
        return {"Items": [], "Count": 0, "ScannedCount": 0}  # only the check at start reads pages

    def _write(self, operation, writes, key_id):
        """Now and then it misbehaves as DynamoDB may. A hang-up is what would tempt a proxy to send again."""
        number, reply = next(self._numbers), {}
        if number % 53 == 0:
            return error("ThrottlingException")
        if operation == "BatchWriteItem" and len(writes) > 1 and number % 5 == 0:
            table, kind, params = writes.pop()
            reply = {"UnprocessedItems": {table: [{kind: params}]}}
        mute = (self._directory / "mute").exists()
        with self._lock:
            self._file.write(b"\n" + json.dumps({"key_id": key_id, "answered": not mute, "writes": writes}).encode())
            self._apply(writes)
        if mute:
            threading.Event().wait()
        if number % 59 == 0:
            return None
        return error("InternalServerError", 500) if number % 61 == 0 else ok(json.dumps(reply).encode())

    def _apply(self, writes):
        for table, kind, params in writes:
            key = table, (params.get("Item") or params["Key"])["pk"]["S"]
            if kind.startswith("Put"):
                self._items[key] = params["Item"]
            elif kind.startswith("Update"):  # always ADD total :amount
                total = self._items.get(key, {}).get("total", {"N": "0"})["N"]
                total = int(total) + int(params["ExpressionAttributeValues"][":amount"]["N"])
                self._items[key] = self._items.get(key, params["Key"]) | {"total": {"N": str(total)}}
            else:
                self._items.pop(key, None)


def _signature(request, signed, credentials):
    headers = {name: request.headers[name] for name in signed}
    if headers.get("x-amz-security-token") != credentials.token:
        return None
    expected = AWSRequest("POST", f"https://{headers['host']}{request.start}", headers, request.body)
    expected.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(credentials, "dynamodb", "us-east-1")
    return auth.signature(auth.string_to_sign(expected, auth.canonical_request(expected)), expected)


if __name__ == "__main__":
    from tests.support.certificates import Certificate

    home = Path(sys.argv[1])
    ledger = Ledger(home)
    server = ScriptedBackend(Certificate(*(home / f"{name}.pem" for name in Certificate._fields)), int(sys.argv[2]))
    server.answer = ledger.answer
    server.serve_forever()
