"""The way to the proxy's admin port."""

import json
from contextlib import closing
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

TIMEOUT = 30


class ChaosdynError(Exception):
    """The proxy could not be started or reached, or it refused an order."""


class Api:
    """On http.client, which neither HTTP_PROXY nor the usual HTTP mocks divert."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def call(self, method: str, path: str, body: Json | bytes | None = None) -> Json:
        """A body of bytes is a policy file's."""
        __tracebackhide__ = True
        status, content = self._send(method, path, body)
        try:
            document: Json = {**json.loads(content)}
            if status < 300:
                return document
            reason = document["error"]
        except (ValueError, TypeError, KeyError):
            reason = f"{self.url} is not chaosdyn's admin port: it answered {path} with status {status}"
        raise ChaosdynError(reason.replace("body: ", ""))

    def _send(self, method: str, path: str, body: Json | bytes | None) -> tuple[int, bytes]:
        # Imported late, as every pytest run loads this module.
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        url, headers = urlsplit(self.url), self._headers
        if isinstance(body, dict):
            body, headers = json.dumps(body, default=_duration).encode(), headers | {"Content-Type": "application/json"}
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        try:
            with closing(connect(url.netloc, timeout=TIMEOUT)) as connection:
                connection.request(method, url.path + path, body, headers)
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, HTTPException) as error:
            raise ChaosdynError(f"no answer from {self.url}: {error}") from None


def _duration(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    raise TypeError(f"{value!r} can't be a setting: use text, a number, a list, a dict or a timedelta")
