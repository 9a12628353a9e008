"""Who may talk to the proxy. The admin port and the gateway ask the same questions."""

from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit


@lru_cache(maxsize=64)
def is_foreign(host: str | None, origin: str | None) -> bool:
    """Whether these headers could come from a web page elsewhere: by DNS rebinding, or across sites."""
    return (host is not None and not _is_loopback(f"//{host}")) or (origin is not None and not _is_loopback(origin))


def _is_loopback(url: str) -> bool:
    try:
        parts = urlsplit(url)
        name = (parts.hostname or "").removesuffix(".")
        return parts.username is None and (name.rpartition(".")[2] == "localhost" or ip_address(name).is_loopback)
    except ValueError:
        return False


def token_matches(given: str | None, token: str) -> bool:
    return given is not None and compare_digest(given.encode(errors="replace"), token.encode(errors="replace"))
