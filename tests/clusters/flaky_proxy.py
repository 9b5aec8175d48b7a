"""A TCP proxy that counts bytes and injects faults: `flaky_proxy.py SOCKET PORT:TARGET...`.

`ask` gives it orders through that socket.
"""

import asyncio
import collections
import json
import os
import socket
import sys

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
EXPIRED = b"<Error><Code>ExpiredToken</Code><Message>The token has expired.</Message></Error>"
ANSWERS = {"throttle": (b"503 Slow Down", SLOW_DOWN), "expire": (b"400 Bad Request", EXPIRED)}

fault, counts = {}, collections.Counter()


def ask(**order):
    """Set the fault, or with no order end it. Returns the counts since the last call.

    cut="up" or "down" ends a connection once `after` bytes have gone that way through it.
    answer= is a key of ANSWERS, or "never". Either happens `times` times.
    """
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(os.environ["STORES_STATE"] + "/run/proxy")
        control.sendall(json.dumps(order).encode() + b"\n")
        return collections.Counter(json.loads(control.makefile().readline()))


def strikes():
    counts["faults"] += (has_turn := counts["faults"] < fault["times"])
    return has_turn


async def answer_falsely(client):
    if fault["answer"] == "never":
        await asyncio.sleep(30)
        return
    status, body = ANSWERS[fault["answer"]]
    client.write(
        b"HTTP/1.1 %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % (status, len(body))
    )
    client.write(body)
    await client.drain()


async def pump(way, reader, writer, back):
    passed, orders = 0, counts["orders"]
    try:
        while chunk := await reader.read(1 << 16):
            passed = len(chunk) + (passed if orders == counts["orders"] else 0)
            orders = counts["orders"]
            counts[way] += len(chunk)
            if fault.get("cut") == way and passed > fault["after"] and strikes():
                break
            if way == "up" and "answer" in fault and strikes():
                await answer_falsely(back)
                break
            writer.write(chunk)
            await writer.drain()
    except OSError:
        pass
    writer.close()
    back.close()


def forward_to(port):
    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            pump("up", reader, far_writer, writer), pump("down", far_reader, writer, far_writer)
        )

    return forward


async def obey(reader, writer):
    order, orders = json.loads(await reader.readline()), counts["orders"]
    writer.write(json.dumps(counts).encode() + b"\n")
    fault.clear()
    fault.update(order)
    counts.clear()
    counts["orders"] = orders + 1
    writer.close()


async def main(control, *routes):
    servers = [await asyncio.start_unix_server(obey, control)]
    for port, target in (route.split(":") for route in routes):
        servers.append(await asyncio.start_server(forward_to(int(target)), "127.0.0.1", int(port)))
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
