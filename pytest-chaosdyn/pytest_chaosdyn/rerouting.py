"""Sends every DynamoDB call of this process to the proxy, whenever and however its client was made.

botocore and aiobotocore share `Endpoint.make_request`, which comes after the endpoint is chosen and before
signing and retries. For DynamoDB it runs on a copy of the client's endpoint, so nothing outlasts the test.
"""

from __future__ import annotations

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from inspect import isawaitable, iscoroutinefunction
from typing import Any

import pytest
from botocore.credentials import Credentials
from botocore.endpoint import Endpoint
from botocore.exceptions import BotoCoreError
from botocore.httpsession import ProxyConfiguration
from botocore.session import Session

Responses = list[tuple[Any, Any]]


@contextmanager
def rerouted(url: str, dummy_key: str, *, as_one_caller: bool, skip_backoff: bool) -> Iterator[None]:
    """Emulators and the proxy tell tenants apart by access key, which `mock_aws` changes: hence `as_one_caller`."""
    make_request, proxy_url_for = Endpoint.make_request, ProxyConfiguration.proxy_url_for
    dummy = Credentials(dummy_key, dummy_key)
    clients: dict[Endpoint, _ClientState] = {}

    def make_rerouted_request(endpoint: Any, operation: Any, request: Any) -> Any:
        if operation.service_model.service_name != "dynamodb":
            return make_request(endpoint, operation, request)
        if endpoint not in clients:
            clients[endpoint] = _ClientState(endpoint._event_emitter)
        state = clients[endpoint]
        request["url"] = url
        if as_one_caller or not state.has_credentials:
            keys = _AsyncKeys(dummy) if iscoroutinefunction(endpoint.create_request) else dummy
            request["context"]["signing"] = {**request["context"].get("signing", {}), "request_credentials": keys}
        if skip_backoff:
            endpoint = copy(endpoint)
            endpoint._event_emitter = _NoBackoff(endpoint._event_emitter, state)
        return make_request(endpoint, operation, request)

    def http_proxy_for(configuration: ProxyConfiguration, target: str) -> Any:
        return None if target.startswith(url) else proxy_url_for(configuration, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Endpoint, "make_request", make_rerouted_request)
        patch.setattr(ProxyConfiguration, "proxy_url_for", http_proxy_for)
        try:
            yield
        finally:
            for state in clients.values():
                state.refresh()


@cache
def profile_region() -> str | None:
    """The region in the AWS config file."""
    try:
        return Session().get_scoped_config().get("region")
    except BotoCoreError:
        return None


class _AsyncKeys:
    """Credentials as aiobotocore asks for them."""

    def __init__(self, keys: Credentials) -> None:
        self._keys = keys

    async def get_frozen_credentials(self) -> Any:
        return self._keys.get_frozen_credentials()


class _ClientState:
    """A client's credentials, and its memory of failures: the retry quota, and adaptive mode's rate limiter."""

    def __init__(self, emitter: Any) -> None:
        retriers = _owners(emitter, "needs-retry.dynamodb")
        self._quotas = [owner._retry_quota._quota for owner in retriers if hasattr(owner, "_retry_quota")]
        self._limiters = [owner for owner in retriers if hasattr(owner, "_token_bucket")]
        signers = [owner for owner in _owners(emitter, "request-created.dynamodb") if hasattr(owner, "_credentials")]
        self.has_credentials = any(signer._credentials is not None for signer in signers)
        self.refresh()

    def refresh(self) -> None:
        for quota in self._quotas:
            quota.release(quota._max_capacity)
        self.lift_rate_limit()

    def lift_rate_limit(self) -> None:
        for limiter in self._limiters:
            limiter._enabled = False


def _owners(emitter: Any, event: str) -> list[Any]:
    """The objects whose methods handle the event."""
    return [getattr(handler, "__self__", None) for handler in emitter._emitter._handlers.prefix_search(event)]


class _NoBackoff:
    """An event emitter by which the SDK still decides whether to retry, but waits for no time."""

    def __init__(self, emitter: Any, state: _ClientState) -> None:
        self._emitter = emitter
        self._state = state

    def emit(self, event: str, **details: Any) -> Any:
        responses = self._emitter.emit(event, **details)
        if not event.startswith("needs-retry."):
            return responses
        return self._soon_without_waits(responses) if isawaitable(responses) else self._without_waits(responses)

    def _without_waits(self, responses: Responses) -> Responses:
        self._state.lift_rate_limit()
        return [(handler, wait if wait is None or wait is False else 0) for handler, wait in responses]

    async def _soon_without_waits(self, responses: Awaitable[Responses]) -> Responses:
        return self._without_waits(await responses)
