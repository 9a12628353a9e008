"""Short ways to make and examine calls."""

import pytest
from botocore.exceptions import ClientError


def failure(method, **params):
    """The response of a call that must fail."""
    with pytest.raises(ClientError) as raised:
        method(**params)
    return raised.value.response


def error_code(method, **params):
    """None if the call succeeds."""
    try:
        method(**params)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return None


def stored(proxy, table):
    """What the backend really holds."""
    return proxy.direct.scan(TableName=table, ConsistentRead=True)["Items"]
