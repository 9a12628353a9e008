"""All 16 reasons arise from real traffic, and three SDKs read and retry each form."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
from botocore import xform_name

from chaosdyn.dynamo.throttling import REASONS
from tests.support.calls import failure
from tests.support.processes import ROOT
from tests.support.tables import client, create_table, item

pytestmark = pytest.mark.parametrize("door", ["fast"])

TE, PTEE, RLE = "ThrottlingException", "ProvisionedThroughputExceededException", "RequestLimitExceeded"
CANCELLED = "TransactionCanceledException"
ITEM = item(pk="k", g="a", pad="x" * 9000)


class Case(NamedTuple):
    operation: str
    params: dict
    code: str
    reasons: list | None

    @property
    def attempts(self):
        return 1 if self.code == CANCELLED else 2


def exception_for(reason):
    if "Provisioned" in reason:
        return PTEE
    return RLE if "Account" in reason and not reason.startswith("IndexWrite") else TE


def lowered(reason):
    """Settings under which that limit alone is one unit a second."""
    on_index, side = reason.startswith("Index"), "write" if "Write" in reason else "read"
    if "KeyRange" in reason:
        return {"partition_limit": {side: 1}}
    if "Account" in reason:
        return {"indexes": {"ByG": {"account_limit": 1}}} if on_index else {"account_limit": 1}
    figure = {"provisioned" if "Provisioned" in reason else "maximum": {side: 1}}
    return {"burst": "0s"} | ({"indexes": {"ByG": figure}} if on_index else figure)


def exhaust(proxy, reason, **settings):
    table = create_table(proxy.direct, gsis={"ByG": "g"})
    arn = proxy.direct.describe_table(TableName=table)["Table"]["TableArn"]
    proxy.api("POST", "rules", {"capacity": {"table": table, **lowered(reason), **settings}})
    on_index = reason.startswith("Index")
    if "Write" in reason:
        proxy.db.put_item(TableName=table, Item=ITEM if on_index else item(pk="k", pad="x" * 9000))
        operation, params = "PutItem", {"Item": item(pk="elsewhere" if on_index else "k")}
    else:
        proxy.direct.put_item(TableName=table, Item=ITEM)
        name, value = ("g", "a") if on_index else ("pk", "k")
        condition = {"KeyConditionExpression": f"{name} = :v", "ExpressionAttributeValues": {":v": {"S": value}}}
        operation, params = "Query", condition | ({"IndexName": "ByG"} if on_index else {})
        proxy.db.query(TableName=table, **params)
    reasons = [{"reason": reason, "resource": f"{arn}/index/ByG" if on_index else arn}]
    if reason == "TableReadKeyRangeThroughputExceeded":
        reasons = None
    return Case(operation, params | {"TableName": table}, exception_for(reason), reasons)


@pytest.fixture
def cases(proxy):
    """A call that is now refused for each reason, and a transaction that is cancelled."""
    cases = {reason: exhaust(proxy, reason) for reason in REASONS}
    put = exhaust(proxy, "TableWriteMaxOnDemandThroughputExceeded", transactions="cancelled").params
    message = "Throughput exceeds the maximum OnDemandThroughput configured on table or index"
    reasons = [{"Code": "ThrottlingError", "Message": message}]
    return cases | {"cancelled": Case("TransactWriteItems", {"TransactItems": [{"Put": put}]}, CANCELLED, reasons)}


def side_by_side(function, cases):
    """So that the SDKs' waits between attempts overlap."""
    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(function, cases))


def test_boto3(proxy, cases):
    db = client(proxy.url, attempts=2, max_pool_connections=len(cases))
    responses = side_by_side(
        lambda case: failure(getattr(db, xform_name(case.operation)), **case.params), cases.values()
    )
    for case, response in zip(cases.values(), responses, strict=True):
        member = {TE: "throttlingReasons", CANCELLED: "CancellationReasons"}.get(case.code, "ThrottlingReasons")
        attempts = response["ResponseMetadata"]["RetryAttempts"] + 1
        assert (response["Error"]["Code"], response.get(member), attempts) == (case.code, case.reasons, case.attempts)


def test_js_v3(proxy, cases):
    calls = [(case.operation[0].lower() + case.operation[1:], case.params) for case in cases.values()]
    command = ["node", Path(__file__).with_name("errors.js"), proxy.url, json.dumps(calls)]
    results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for case, result in zip(cases.values(), results, strict=True):
        assert (result["code"], result["reasons"], result["attempts"]) == (case.code, case.reasons, case.attempts)
        assert "hroughput" in result["message"] or "[ThrottlingError]" in result["message"]


def test_aws_cli(proxy, cases):
    """One case for each shape of error, as each costs a start of the CLI. It shows reasons only in its debug log."""
    shapes = list({(case.code, case.reasons is None): case for case in cases.values()}.values())
    assert len(shapes) == 5

    def run(case):
        command = [ROOT / ".tools/clients/bin/aws", "dynamodb", xform_name(case.operation, "-"), "--debug"]
        command += ["--endpoint-url", proxy.url, "--cli-input-json", json.dumps(case.params)]
        environment = os.environ | {"AWS_MAX_ATTEMPTS": "2", "AWS_RETRY_MODE": "standard"}
        return subprocess.run(command, env=environment, capture_output=True, text=True).stderr

    for case, log in zip(shapes, side_by_side(run, shapes), strict=True):
        assert f"An error occurred ({case.code}) when calling the {case.operation} operation" in log
        assert log.count("Sending http request") == case.attempts
        assert all(value in log for reason in case.reasons or () for value in reason.values())
