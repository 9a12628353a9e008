import asyncio
import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from chaosdyn.proxy.aws import credentials
from chaosdyn.proxy.aws.credentials import Identity, new_session


@pytest.fixture(autouse=True)
def no_keys_in_the_environment(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setattr(credentials, "_SECONDS_BETWEEN_LOOKS", 0.01)


def issue(key_id):
    expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    keys = {"AccessKeyId": key_id, "SecretAccessKey": "secret", "SessionToken": "token", "Expiration": expiry}
    return json.dumps({"Version": 1, **keys})


def test_a_slow_or_failing_refresh_keeps_the_old_keys_and_blocks_nothing(tmp_path, monkeypatch, caplog):
    source = tmp_path / "keys"
    source.write_text(issue("first"))
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {source}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    identity = Identity(new_session())
    source.unlink()

    async def until(condition):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def story():
        refreshing = asyncio.create_task(identity.keep_fresh())
        await until(lambda: "Can't refresh" in caplog.text)
        assert identity.keys == ("first", "secret", "token")

        # The next refresh hangs on this pipe until the loop, if it is still running, writes to it.
        os.mkfifo(source)
        with await asyncio.to_thread(source.open, "w") as pipe:
            assert identity.keys.key_id == "first"
            source.unlink()
            pipe.write(issue("second"))
        await until(lambda: identity.keys.key_id == "second")
        refreshing.cancel()

    asyncio.run(story())
