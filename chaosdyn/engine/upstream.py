"""What the engine needs from the way to the backend."""

from collections.abc import Awaitable
from typing import Protocol

from chaosdyn.dynamo.replies import Reply


class UpstreamError(Exception):
    """No reply came. Unless `sent`, the request is certain not to have reached the backend."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent


class Upstream(Protocol):
    """The backend, as one call sees it. Neither method ever sends a request twice."""

    # False where the caller's own signature must be kept: then batches pass or throttle whole.
    can_edit: bool

    def forward(self, body: bytes) -> Awaitable[Reply]:
        """Sends the caller's request, with this body. Raises UpstreamError."""

    def read(self, operation: str, body: bytes) -> Awaitable[Reply]:
        """Sends a read of the proxy's own, with a short timeout. Raises UpstreamError or Unmodelled."""
