"""Load from wrk, with the headers that boto3 sends."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.rig.figures import cpu_seconds

HEADERS = {
    "Accept-Encoding": "identity",
    "Content-Type": "application/x-amz-json-1.0",
    "User-Agent": "Boto3/1.43.0 md/Botocore#1.43.0 ua/2.1 os/linux#6.1 md/arch#x86_64 lang/python#3.12.1 "
    "md/pyimpl#CPython m/Z,b,N cfg/retry-mode#standard Botocore/1.43.0",
    "X-Amz-Date": "20270101T000000Z",
    "Authorization": "AWS4-HMAC-SHA256 Credential=testing/20270101/us-east-1/dynamodb/aws4_request, "
    f"SignedHeaders=content-type;host;x-amz-date;x-amz-target, Signature={'0123456789abcdef' * 4}",
    "amz-sdk-request": "attempt=1",
}

# Requests are built once, since wrk shares the machine with what it measures. Each has its own invocation id.
_SCRIPT = """
local requests, n = {}, 0
function init(args)
    local bodies = {}
    for body in io.lines(args[1]) do bodies[#bodies + 1] = body end
    for i = 1, math.max(#bodies, 10000) do
        wrk.headers["amz-sdk-invocation-id"] = string.format("00000000-0000-4000-8000-%012d", i)
        requests[i] = wrk.format("POST", nil, nil, bodies[(i - 1) % #bodies + 1])
    end
end
function request()
    n = n % #requests + 1
    return requests[n]
end
function done(summary, latency)
    local errors = summary.errors
    print(summary.requests, summary.duration, errors.status,
        errors.connect + errors.read + errors.write + errors.timeout, latency:percentile(50), latency:percentile(99))
end
"""


class Load(NamedTuple):
    requests: int
    rate: float  # a second
    refused: int  # replies that were not 200
    median_us: float
    p99_us: float
    cpu_us: float  # of the process under test, for each request


def load(url, operation, bodies, *, seconds, connections=32, process=None):
    headers = {**HEADERS, "X-Amz-Target": f"DynamoDB_20120810.{operation}"}
    with TemporaryDirectory() as directory:
        script, lines = Path(directory, "load.lua"), Path(directory, "bodies")
        script.write_text(_SCRIPT)
        lines.write_text("\n".join(json.dumps(body) for body in bodies))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", script]
        command += [word for name, value in headers.items() for word in ("-H", f"{name}: {value}")]
        before = cpu_seconds(process)
        output = subprocess.run([*command, url, "--", lines], check=True, capture_output=True, text=True).stdout
        cpu = cpu_seconds(process) - before
    requests, microseconds, refused, broken, median, p99 = map(float, output.splitlines()[-1].split())
    if broken or not requests:
        raise SystemExit(f"the load on {url} failed:\n{output}")
    return Load(int(requests), requests / microseconds * 1e6, int(refused), median, p99, cpu / requests * 1e6)
