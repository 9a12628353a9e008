"""The transactions already forwarded, by ClientRequestToken, so that a replay is known for one."""

from collections import OrderedDict

REMEMBERED_SECONDS = 600
# SDKs put a token on every transaction and retry within seconds, so past this many the oldest go early.
MOST_TOKENS = 100_000


class Tokens:
    def __init__(self) -> None:
        self._forwarded_at: OrderedDict[str, float] = OrderedDict()

    def knows(self, token: str, now: float) -> bool:
        forwarded_at = self._forwarded_at.get(token)
        return forwarded_at is not None and now - forwarded_at < REMEMBERED_SECONDS

    def remember(self, token: str, now: float) -> None:
        self.forget(token)
        self._forwarded_at[token] = now
        if len(self._forwarded_at) > MOST_TOKENS:
            self._forwarded_at.popitem(last=False)

    def forget(self, token: str) -> None:
        self._forwarded_at.pop(token, None)

    def clear(self) -> None:
        self._forwarded_at.clear()
