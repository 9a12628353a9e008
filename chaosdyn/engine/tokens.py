"""The transactions already forwarded, by ClientRequestToken, so that a replay is known for one."""

from itertools import islice

REMEMBERED_SECONDS = 600
# SDKs put a token on every transaction and retry within seconds, so past this many the oldest go early.
MOST_TOKENS = 100_000


class Tokens:
    def __init__(self) -> None:
        self._forwarded_at: dict[int, float] = {}  # by hash, as an OrderedDict of tokens takes three times the memory

    def knows(self, token: str, now: float) -> bool:
        forwarded_at = self._forwarded_at.get(hash(token))
        return forwarded_at is not None and now - forwarded_at < REMEMBERED_SECONDS

    def remember(self, token: str, now: float) -> None:
        self.forget(token)
        self._forwarded_at[hash(token)] = now
        if (kept := len(self._forwarded_at)) > 1.1 * MOST_TOKENS:
            self._forwarded_at = dict(islice(self._forwarded_at.items(), kept - MOST_TOKENS, None))

    def forget(self, token: str) -> None:
        self._forwarded_at.pop(hash(token), None)

    def clear(self) -> None:
        self._forwarded_at.clear()
