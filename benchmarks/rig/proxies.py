"""Stock mitmdump, and chaosdyn in its several modes. Nothing here can reach AWS."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.processes import free_port, running
from tests.support.proxy import serving


@contextmanager
def stock_mitmdump(backend, confdir):
    """Yields its URL and its process."""
    port = free_port()
    command = [Path(sys.executable).with_name("mitmdump"), "-q", "--set", f"confdir={confdir}"]
    with running([*command, "--mode", f"reverse:{backend}@127.0.0.1:{port}"], port) as process:
        yield f"http://127.0.0.1:{port}", process


@contextmanager
def chaosdyn(*arguments, policy=None, **environment):
    with TemporaryDirectory() as directory:
        file = Path(directory, "policy.json")
        file.write_text(json.dumps(policy or {}))
        options = {"env": os.environ | environment}
        with serving(
            "--policy", file, "--state-dir", directory, "--log-level", "error", *arguments, **options
        ) as proxy:
            yield proxy


@contextmanager
def through_connect(proxy_url, backend):
    """Yields an https URL that leads to `backend` by way of a forward proxy."""
    port = free_port()
    relay = [sys.executable, "-m", "benchmarks.rig.connect_relay", port, proxy_url, backend.removeprefix("https://")]
    with running(relay, port):
        yield f"https://127.0.0.1:{port}"
