"""Real SDKs through a real proxy. What the backend holds afterwards says whether the bug really struck."""

from collections.abc import Callable
from typing import NamedTuple

import boto3
import pytest
from pynamodb.attributes import UnicodeAttribute
from pynamodb.exceptions import PutError
from pynamodb.models import Model

from tests.observe import twins
from tests.support.calls import stored
from tests.support.processes import wait_until
from tests.support.tables import client, create_table, item

LAG = {"lag": [{"delay": "hold", "rate": "70%"}]}
LOST = {"faults": [{"fault": "reply_lost", "rate": "70%", "times": 2}]}


class Bug(NamedTuple):
    policy: dict
    buggy: Callable
    fixed: Callable
    struck: Callable  # given the rows that the app left


BUGS = {
    "dropped_unprocessed": Bug(
        {"faults": [{"fault": "unprocessed", "rate": "70%"}]},
        twins.save_and_hope,
        twins.save_until_none_is_left,
        lambda rows: len(rows) < 4,
    ),
    "double_apply": Bug(LOST, twins.deposit, twins.deposit_once, lambda rows: rows[0]["balance"] != {"N": "10"}),
    "duplicate_unique": Bug(
        LAG | {"expect": {"unique": [{"table": "*", "index": "ByEmail"}]}},
        twins.sign_up_twice_after_looking,
        twins.sign_up_twice_with_a_guard,
        lambda rows: len(rows) > 1,
    ),
    "stale_overwrite": Bug(
        LAG, twins.rename_from_the_index, twins.rename_from_the_table, lambda rows: rows[0]["tier"] != {"S": "paid"}
    ),
}


@pytest.fixture
def table(proxy):
    """Draws depend on the table's name, so it is the same each time."""
    yield create_table(proxy.direct, name="Twins", gsis={"ByEmail": "email"})
    proxy.db.delete_table(TableName="Twins")


@pytest.fixture
def reports(proxy, table, monkeypatch):
    """For each seed, runs an app until a rule has fired. Gives the report, and the rows that its last run left."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    db = client(proxy.url, attempts=4)

    def run(app, policy, seeds):
        found = {}
        for seed in range(seeds):
            proxy.apply(seed=seed, **policy)
            proxy.api("POST", "reset", {})
            for turn in range(20):
                name = f"seed{seed:03}-turn{turn:02}"
                if app in (twins.rename_from_the_index, twins.rename_from_the_table):
                    proxy.direct.put_item(TableName=table, Item=item(pk=name, email=name, tier="free"))
                app(db, table, name)
                report = proxy.api("GET", "report?finished=true")
                if report["rules"][0]["fired"]:
                    break
                assert report["verdict"] == "inconclusive"
            found[name] = report
        rows = stored(proxy, table)
        return [(report, [r for r in rows if r["pk"]["S"].startswith(name)]) for name, report in found.items()]

    return run


def failures(report):
    return [finding["kind"] for finding in report["findings"] if finding["severity"] == "failure"]


def assert_no_false_alarm(runs, struck):
    for report, rows in runs:
        assert not struck(rows)
        assert report["verdict"] == "pass", report["lines"]


@pytest.mark.parametrize("kind", BUGS)
def test_the_buggy_app_fails_exactly_when_its_bug_strikes(reports, kind):
    bug = BUGS[kind]
    runs = reports(bug.buggy, bug.policy, seeds=15)
    assert [failures(report) for report, _ in runs] == [[kind] * bug.struck(rows) for _, rows in runs]
    assert sum(report["verdict"] == "fail" for report, _ in runs) >= 10


@pytest.mark.parametrize("kind", BUGS)
def test_its_twin_passes_on_100_seeds(reports, kind):
    bug = BUGS[kind]
    assert_no_false_alarm(reports(bug.fixed, bug.policy, seeds=100), bug.struck)


def test_a_transaction_replayed_by_its_token_raises_no_alarm(reports):
    assert_no_false_alarm(reports(twins.deposit_in_a_transaction, LOST, seeds=20), BUGS["double_apply"].struck)


def test_a_retry_after_the_sdk_timed_out_is_caught(proxy, table):
    proxy.apply(faults=[{"fault": "latency", "delay": "1m", "side": "reply", "times": 1}])
    twins.deposit(client(proxy.url, attempts=5, read_timeout=0.5), table, "ada")
    proxy.api("POST", "pause", {})
    assert wait_until(lambda: failures(proxy.api("GET", "report")), "the delayed call to end") == ["double_apply"]


def test_boto3s_batch_writer_raises_no_failure(proxy, table):
    proxy.apply(faults=[{"fault": "unprocessed"}])
    resource = boto3.resource("dynamodb", endpoint_url=proxy.url)
    with resource.Table(table).batch_writer(overwrite_by_pkeys=["pk"]) as writer:
        for number in range(90):
            writer.put_item(Item={"pk": str(number % 60), "version": number})
        writer.delete_item(Key={"pk": "0"})
    assert len(stored(proxy, table)) == 59
    assert proxy.api("GET", "report?finished=true")["verdict"] == "pass"


def test_pynamodb_running_out_of_tries_is_no_failure_as_it_raises_an_error(proxy, table):
    class Row(Model):
        class Meta:
            table_name, host = table, proxy.url

        pk = UnicodeAttribute(hash_key=True)

    proxy.apply(faults=[{"fault": "unprocessed"}])
    batch = Row.batch_write()
    for number in range(20):
        batch.save(Row(str(number)))
    with pytest.raises(PutError):
        batch.commit()
    report = proxy.api("GET", "report?finished=true")
    assert (report["verdict"], report["findings"][0]["kind"]) == ("pass", "dropped_unprocessed")


def test_pynamodbs_batches_raise_no_failure(proxy, table):
    class Row(Model):
        class Meta:
            table_name, host, max_retry_attempts = table, proxy.url, 10

        pk = UnicodeAttribute(hash_key=True)

    operations = "BatchWriteItem", "BatchGetItem"
    proxy.apply(faults=[{"fault": "unprocessed", "operation": operation} for operation in operations])
    with Row.batch_write() as batch:
        for number in range(40):
            batch.save(Row(str(number)))
    assert len(list(Row.batch_get(map(str, range(40))))) == 40
    assert proxy.api("GET", "report?finished=true")["verdict"] == "pass"
