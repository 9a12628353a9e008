"""wrk can't send CONNECT. This relay does it for each connection, and then copies bytes.

Usage: python -m benchmarks.rig.connect_relay PORT PROXY_URL HOST:PORT
"""

import asyncio
import sys
from base64 import b64encode
from urllib.parse import urlsplit

import uvloop


class _Pipe(asyncio.Protocol):
    def __init__(self, other):
        self.data_received = other.write
        self.connection_lost = lambda _: other.close()


class _Client(asyncio.Protocol):
    def connection_made(self, transport):
        self._early = []
        self._task = asyncio.create_task(self._tunnel(transport))

    def data_received(self, data):
        self._early.append(data)

    async def _tunnel(self, client):
        proxy, authority = urlsplit(sys.argv[2]), sys.argv[3]
        reader, writer = await asyncio.open_connection(proxy.hostname, proxy.port)
        credentials = b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
        writer.write(f"CONNECT {authority} HTTP/1.1\r\nProxy-Authorization: Basic {credentials}\r\n\r\n".encode())
        await reader.readuntil(b"\r\n\r\n")
        tunnel = writer.transport
        tunnel.writelines(self._early)
        tunnel.set_protocol(_Pipe(client))
        client.set_protocol(pipe := _Pipe(tunnel))
        pipe.writer = writer  # a StreamWriter closes its transport when it is collected


async def _serve():
    server = await asyncio.get_running_loop().create_server(_Client, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
