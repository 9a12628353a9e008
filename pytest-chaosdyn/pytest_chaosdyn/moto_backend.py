"""moto as the backend. It is served from the test's own process, so it has the tables of `mock_aws`."""

from collections.abc import Iterator
from contextlib import contextmanager
from socket import socket
from threading import Lock, Thread
from typing import Any

from moto.dynamodb.models import dynamodb_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Request lines would end up in the test's own `caplog`."""


@contextmanager
def serving(listener: socket) -> Iterator[None]:
    app, turn = DomainDispatcherApplication(create_backend_app), Lock()

    def one_at_a_time(environ: Any, start_response: Any) -> Any:
        """moto takes no locks, so its conditions and transactions are atomic only this way."""
        with turn:
            return app(environ, start_response)

    host, port = listener.getsockname()
    server = make_server(host, port, one_at_a_time, threaded=True, request_handler=_QuietHandler, fd=listener.fileno())
    Thread(target=server.serve_forever, args=(0.05,), name="chaosdyn-moto", daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


@contextmanager
def new_tables_dropped() -> Iterator[None]:
    """Tables from a fixture of wider scope stay, as they do under moto alone."""
    before = [table for tables in _table_maps() for table in tables.values()]
    try:
        yield
    finally:
        kept = set(map(id, before))
        for tables in _table_maps():
            for name in [name for name, table in tables.items() if id(table) not in kept]:
                del tables[name]


def _table_maps() -> list[dict[str, Any]]:
    return [backend.tables for account in dynamodb_backends.values() for backend in account.values()]
