"""Policy servers for the tests, written from the protocols' descriptions with none of the package's code."""

import asyncio
import contextlib
import threading

import msgpack
import numpy as np
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

STANDING = np.float32([0, 0, 0.74, 0, *[0] * 14, 0.6, 0.6])
LOONGFORGE = {"protocol_version": "1.0", "supports_preempt": False}


def encode(message):
    def array(value):
        return {b"__ndarray__": True, b"dtype": str(value.dtype), b"shape": value.shape, b"data": value.tobytes()}

    return msgpack.packb(message, default=array)


def decode(frame):
    def array(fields):
        is_array = b"__ndarray__" in fields
        return np.ndarray(fields[b"shape"], fields[b"dtype"], fields[b"data"]) if is_array else fields

    return msgpack.unpackb(frame, object_hook=array)


@contextlib.contextmanager
def raw_server(answer, greeting=b"\x80", port=0, **options):
    """`answer` maps a frame to a frame. As in both projects, it runs on the event loop, and keep-alive is left on."""

    async def talk(connection):
        with contextlib.suppress(ConnectionClosed):
            if greeting is not None:
                await connection.send(greeting)
            async for frame in connection:
                reply = answer(frame)
                await connection.send(await reply if asyncio.iscoroutine(reply) else reply)

    async def start():
        return await serve(talk, "127.0.0.1", port, max_size=None, compression=None, close_timeout=0.1, **options)

    async def stop():
        server.close()
        await server.wait_closed()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


def openpi_server(model, metadata=None, port=0, **options):
    def answer(frame):
        try:
            return encode({"actions": model(decode(frame)), "server_timing": {"infer_ms": 2.5}})
        except RuntimeError as error:
            return f"Traceback (most recent call last):\n  File ...\nRuntimeError: {error}"

    return raw_server(answer, encode(metadata or {}), port, **options)


def loongforge_server(model, metadata=None, port=0):
    """With the shared cache of chunks that a client must turn off."""
    cache = {}

    def answer(frame):
        request = decode(frame)
        payload = request["payload"]
        reply = {"status": "ok", "ok": True, "request_id": request["request_id"]}
        if request["type"] == "reset":
            cache.pop(payload["episode_id"], None)
            return encode(reply | {"type": "reset", "data": payload})
        if payload.get("disable_action_cache") or payload["episode_id"] not in cache:
            cache[payload["episode_id"]] = model(payload)
        rows = cache[payload["episode_id"]][: None if payload.get("return_action_chunk") else 1]
        return encode(reply | {"type": "inference_result", "data": {"actions": rows, "inference_latency_ms": 2.5}})

    return raw_server(answer, encode(LOONGFORGE | (metadata or {})), port)


def standing(_, rows=50):
    return np.tile(STANDING, (rows, 1))
