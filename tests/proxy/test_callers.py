import pytest

from chaosdyn.proxy.callers import identify


def caller(label="", **headers):
    return identify({name.replace("_", "-").encode(): value.encode() for name, value in headers.items()}, label, True)


@pytest.mark.parametrize(
    ("agent", "sdk", "client"),
    [
        ("Boto3/1.43.0 md/Botocore#1.43.0 ua/2.1 app/checkout Botocore/1.43.0", "Boto3/1.43.0", "checkout"),
        ("aws-sdk-js/3.1189.0 ua/2.1 api/dynamodb#3.1189.0 m/E,n app/web-1", "aws-sdk-js/3.1189.0", "web-1"),
        ("aws-sdk-go-v2/1.17.1 os/linux md/webapp/1", "aws-sdk-go-v2/1.17.1", ""),
        ("x app/a\x1b[31m" + "b" * 99, "x", "a[31m" + "b" * 58),
        ("", "", ""),
    ],
)
def test_the_user_agent_gives_the_sdk_and_the_label(agent, sdk, client):
    found = caller(user_agent=agent)
    assert (found.sdk, found.client) == (sdk, client)


def test_a_label_in_the_url_beats_the_app_id():
    assert caller("worker", user_agent="Boto3/1 app/checkout").client == "worker"


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("attempt=2; max=4", (2, 4)),
        ("ttl=20270101T000000Z;attempt=3;max=10", (3, 10)),
        ("attempt=1", (1, None)),
        ("attempt=many", (1, None)),
    ],
)
def test_attempts(header, expected):
    found = caller(amz_sdk_request=header)
    assert (found.attempt, found.max_attempts) == expected


def test_a_tenant_is_a_key_in_a_region():
    def tenant(credential):
        return caller(authorization=f"AWS4-HMAC-SHA256 Credential={credential}/dynamodb/aws4_request, S=1").tenant

    assert tenant("a/20270101/us-east-1") == tenant("a/20270102/us-east-1")
    assert len({tenant("a/1/us-east-1"), tenant("b/1/us-east-1"), tenant("a/1/eu-west-1"), caller().tenant}) == 4
