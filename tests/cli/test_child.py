import pytest

from chaosdyn.cli.child import pointed_at_proxy, without_account

ENDPOINT = {"AWS_ENDPOINT_URL_DYNAMODB": "http://127.0.0.1:1"}


def test_every_source_of_credentials_is_replaced():
    sources = (
        "PROFILE SECRET_ACCESS_KEY SESSION_TOKEN WEB_IDENTITY_TOKEN_FILE ROLE_ARN CONFIG_FILE SHARED_CREDENTIALS_FILE "
        "CONTAINER_CREDENTIALS_FULL_URI CONTAINER_AUTHORIZATION_TOKEN SECRET_KEY ACCESS_KEY ACCESS_KEY_ID"
    )
    env = {f"AWS_{name}": "real" for name in sources.split()} | {"AWS_DEFAULT_REGION": "eu-west-1", "HOME": "/h"}
    safe = without_account(env, keep_made_up_key=False)
    assert "real" not in safe.values()
    assert safe.items() >= {"AWS_REGION": "eu-west-1", "HOME": "/h", "AWS_EC2_METADATA_DISABLED": "true"}.items()


@pytest.mark.parametrize(("key", "given"), [("local", "local"), ("AKIAX", "chaosdyn"), ("ASIAX", "chaosdyn")])
def test_only_a_made_up_key_is_kept_for_an_emulator(key, given):
    assert without_account({"AWS_ACCESS_KEY_ID": key}, keep_made_up_key=True)["AWS_ACCESS_KEY_ID"] == given


def test_nothing_sends_calls_past_the_proxy():
    env = {"HTTP_PROXY": "http://office", "NO_PROXY": ".corp", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}
    direct = {"NO_PROXY": ".corp,127.0.0.1", "no_proxy": ".corp,127.0.0.1"}
    assert pointed_at_proxy(env, ENDPOINT) == {"HTTP_PROXY": "http://office", **direct, **ENDPOINT}
