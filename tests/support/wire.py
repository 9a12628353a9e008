"""DynamoDB's JSON with no SDK around it, for tests that make thousands of calls and compare whole replies."""

import http.client
import json
from urllib.parse import urlsplit

from chaosdyn.dynamo.replies import Reply

_AUTHORIZATION = (
    "AWS4-HMAC-SHA256 Credential=testing/20270101/us-east-1/dynamodb/aws4_request, SignedHeaders=host, Signature=0"
)


class Wire:
    def __init__(self, url):
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._connection.close()

    def send(self, operation, body):
        headers = {
            "X-Amz-Target": f"DynamoDB_20120810.{operation}",
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Date": "20270101T000000Z",
            "Authorization": _AUTHORIZATION,
        }
        self._connection.request("POST", "/", body, headers)
        response = self._connection.getresponse()
        return Reply(response.status, [(n.encode(), v.encode()) for n, v in response.getheaders()], response.read())

    def __call__(self, operation, **params):
        """The payload of a success, or else {"error": its code}."""
        reply = self.send(operation, json.dumps(params).encode())
        return reply.payload() if reply.status == 200 else {"error": reply.error_code()}


def pages(call, operation, **params):
    """Each page of a Query, Scan or SELECT, asked for only when the one before has been dealt with."""
    for _ in range(500):
        page = call(operation, **params)
        yield page
        if "LastEvaluatedKey" in page:
            params["ExclusiveStartKey"] = page["LastEvaluatedKey"]
        elif "NextToken" in page:
            params["NextToken"] = page["NextToken"]
        else:
            return
    raise AssertionError("the pages never end")


def all_items(call, operation, **params):
    return [item for page in pages(call, operation, **params) for item in page["Items"]]
