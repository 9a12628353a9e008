"""What pytest-chaosdyn adds to a run and to each test, against the same empty tests without it."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

TESTS = 300
ROUNDS = 3

# A suite for DynamoDB code loads boto3 anyway, and one that uses moto loads that.
SUITE = """
import boto3, pytest
{imports}

@pytest.mark.parametrize("number", range({tests}))
def test_it(number, {fixture}):
    {body}
"""
IDLE = {"fixture": "", "body": "pass"}
WITH_A_FAULT = {"fixture": "chaos", "body": "with chaos.hold('Members', must_fire=False): pass"}


def seconds(options: list[str], **suite: object) -> float:
    with TemporaryDirectory() as directory:
        Path(directory, "test_it.py").write_text(SUITE.format(**suite))
        times = []
        for _ in range(ROUNDS):
            began = perf_counter()
            command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options]
            env = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
            subprocess.run(command, cwd=directory, env=env, check=True, stdout=subprocess.DEVNULL)
            times.append(perf_counter() - began)
    return min(times)


def costs(options: list[str], **suite: object) -> tuple[float, float]:
    """Seconds for a run of one test, and milliseconds for each further test."""
    one, many = (seconds(options, tests=tests, **suite) for tests in (1, TESTS + 1))
    return one, (many - one) / TESTS * 1000


def main() -> None:
    for name, imports, options, suite in (
        ("installed but unused", "", [], IDLE),
        ("embedded emulator", "", [], WITH_A_FAULT),
        ("moto", "import moto.dynamodb.models", ["--chaosdyn-upstream=moto"], WITH_A_FAULT),
    ):
        run_before, test_before = costs(["-p", "no:chaosdyn"], imports=imports, **IDLE)
        run, test = costs(options, imports=imports, **suite)
        print(
            f"{name:22} {run - run_before:+5.2f} s a run (target: 2)  {test - test_before:+5.1f} ms a test (target: 10)"
        )


if __name__ == "__main__":
    main()
