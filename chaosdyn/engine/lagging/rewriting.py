"""A reply of the backend's with other contents."""

from zlib import crc32

import orjson

from chaosdyn.dynamo.replies import Reply
from chaosdyn.dynamo.values import Json

_ABOUT_THE_BODY = (b"x-amz-crc32", b"content-encoding")


def rewritten(reply: Reply, changes: Json) -> Reply:
    """Other members and headers stay. A change to None removes the member."""
    payload = {name: value for name, value in (reply.payload() | changes).items() if value is not None}
    body = orjson.dumps(payload)
    headers = [header for header in reply.headers if header[0].lower() not in _ABOUT_THE_BODY]
    return Reply(reply.status, [*headers, (b"x-amz-crc32", b"%d" % crc32(body))], body, payload)
