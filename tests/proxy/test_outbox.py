import asyncio
import socket

from chaosdyn.proxy.outbox import Outbox


def received(story):
    async def run():
        ours, theirs = socket.socketpair()
        transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=ours)
        reader, writer = await asyncio.open_connection(sock=theirs)
        await story(Outbox(), transport)
        transport.close()
        data = await reader.read()
        writer.close()
        return data

    return asyncio.run(run())


def test_writes_go_out_in_order_by_the_next_turn_or_when_flushed():
    async def story(outbox, transport):
        outbox.write(transport, b"a")
        outbox.write(transport, b"b")
        await asyncio.sleep(0)
        transport.write(b"c")
        outbox.write(transport, b"d")
        outbox.flush()

    assert received(story) == b"abcd"
