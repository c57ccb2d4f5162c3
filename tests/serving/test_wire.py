"""The codec, the client and the server, against recorded frames and against rubbish."""

import asyncio
import dataclasses
import pickle
import socket
import time
import types

import msgpack
import numpy as np
import pytest
import requests
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from omegaconf import OmegaConf
from servers import LOONGFORGE, decode, encode, loongforge_server, openpi_server, raw_server, standing
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from mjxbigym.cli.arguments import CONF
from mjxbigym.errors import UserError
from mjxbigym.serving import client
from mjxbigym.serving.client import PROTOCOLS, ServerError
from mjxbigym.serving.codec import MOST_BYTES, WireError, pack, unpack
from mjxbigym.serving.mapping import MappingConfig, Query, check_observation
from mjxbigym.serving.server import serving

IMAGES = list(np.arange(72, dtype=np.uint8).reshape(3, 2, 4, 3))
STATE = np.arange(50, dtype=np.float32) / 64
CHUNK = np.arange(80, dtype=np.float32).reshape(4, 20) / 128
PROMPT = "Close the top drawer of the kitchen cabinet."
PLAIN = MappingConfig(**OmegaConf.to_container(OmegaConf.load(CONF / "mapping" / "auto.yaml"))).resolved()
QUERY = Query(dict(zip(PLAIN.image_keys.values(), IMAGES, strict=True)), STATE, PROMPT, "ep0", 0, 7)


def request(kind, payload, **changes):
    return {"type": kind, "request_id": "default", "protocol_version": "1.0", "payload": payload} | changes


def reply(kind, error=None, request_id="default", **data):
    body = {"error": {"message": error}} if error else {"data": data} if data else {}
    return {"status": "error" if error else "ok", "ok": not error, "type": kind, "request_id": request_id} | body


def infer(flags):
    fields = {"episode_id": "ep0", "episode_step": 0, "disable_action_cache": flags, "return_action_chunk": flags}
    return request("infer", fields | {"images": IMAGES, "instructions": [PROMPT], "state": STATE})


SMALL_ARRAY = {"array": np.arange(6, dtype=np.float32).reshape(2, 3), "scalar": 1.5}
EXACT = {
    "codec_lf": SMALL_ARRAY,
    "codec_openpi": SMALL_ARRAY,
    "lf_ping_request": request("ping", {}),
    "lf_ping_reply": reply("pong"),
    "lf_reset_request": request("reset", {"episode_id": "ep0"}),
    "lf_reset_reply": reply("reset", episode_id="ep0"),
    "lf_reset_no_id_request": request("reset", {}),
    "lf_reset_no_id_reply": reply("reset", "episode_id required"),
    "lf_unknown_type_request": request("stop", {}),
    "lf_unknown_type_reply": reply("unknown", "Unsupported message type 'stop'"),
    "lf_bad_version_request": request("ping", {}, request_id="r7", protocol_version="2.0"),
    "lf_bad_version_reply": reply("protocol_error", "protocol_version mismatch: 2.0 != 1.0", "r7"),
    "lf_infer_request": infer(False),
    "lf_generic_chunk_request": infer(True),
    "lf_generic_error_reply": reply("inference_result", "stub model failure"),
    "lf_generic_hello": LOONGFORGE
    | {"action_dim": 20, "action_unnormalization": "model_predict_action", "action_horizon": 4},
    "openpi_hello": {},
    "openpi_infer_request": {
        "observation/image": IMAGES[0],
        "observation/wrist_image": IMAGES[1],
        "observation/state": STATE,
        "prompt": PROMPT,
    },
}


@pytest.fixture(scope="module")
def frames(wire_folder):
    return {path.stem: path.read_bytes() for path in wire_folder.glob("*.msgpack")}


def test_every_recorded_frame_decodes_to_its_listed_values(frames):
    frames = dict(frames)
    with pytest.raises(WireError, match="msgpack-numpy"):
        unpack(frames.pop("codec_pypi_msgpack_numpy"))
    left = {name: unpack(frame) for name, frame in frames.items()}
    for name, expected in EXACT.items():
        assert_equal(left.pop(name), expected, name)
    hello = left.pop("lf_mock_hello")
    assert hello["ckpt_path"] == "mock://policy"
    assert len(hello["action_keys"]) == 7
    assert hello["action_chunk_size"] == 4
    for name, first, latency in (
        ("lf_infer_reply", [0.000976, 0.004304, 0.002055, 0.000680, 0.004256, -0.004290, -0.076345], 13.44),
        ("lf_infer_cached_reply", [0.000898, -0.001527, 0.002918, -0.004129, -0.004798, 0.003326, 0.027984], None),
    ):
        data = left.pop(name)["data"]
        assert_allclose(data["actions"], [first + [0] * 13], atol=1e-6)
        assert data["inference_latency_ms"] == pytest.approx(latency, abs=0.01)
    assert sorted(left) == ["lf_generic_chunk_reply", "openpi_infer_reply", "openpi_infer_second_reply"]
    for message in left.values():
        assert_array_equal(message.get("data", message)["actions"], CHUNK, strict=True)


def test_our_requests_equal_the_recorded_ones(frames, monkeypatch):
    """The replies are the recorded ones too."""
    sent = []
    monkeypatch.setattr(client.uuid, "uuid4", lambda: types.SimpleNamespace(hex="default"))
    replies = iter(frames[name] for name in ("lf_reset_reply", "lf_generic_chunk_reply", "openpi_infer_reply"))

    def answer(frame):
        sent.append(frame)
        return next(replies)

    two = Query({"observation/image": IMAGES[0], "observation/wrist_image": IMAGES[1]}, STATE, PROMPT, "ep0", 0, 7)
    for protocol, hello, query in (("loongforge", "lf_generic_hello", QUERY), ("openpi", "openpi_hello", two)):
        with raw_server(answer, frames[hello]) as url:
            assert_array_equal(PROTOCOLS[protocol](url, PLAIN, 5).infer(query, 5).actions, CHUNK)
    for frame, name in zip(sent, ("lf_reset_request", "lf_generic_chunk_request", "openpi_infer_request"), strict=True):
        assert_equal(decode(frame), decode(frames[name]))
    assert sent[2] == frames["openpi_infer_request"]


def test_arrays_of_any_numeric_kind_and_layout_come_back_and_no_others_travel():
    rng = np.random.default_rng(0)
    for dtype in ["?", "u1", "<i2", ">i4", "u8", "f2", ">f4", "f8"] * 10:
        array = (rng.normal(size=rng.integers(0, 4, rng.integers(0, 5))) * 9 + 50).astype(dtype).T
        for decoded in (unpack(pack({"a": [np.asarray(array)]})), decode(pack({"a": [np.asarray(array)]}))):
            assert_array_equal(decoded["a"][0], array, strict=True)
    for dtype in ("O", "c8", "U1", "V8", "f4,f4", "M8[s]"):
        with pytest.raises(WireError, match="only numeric"):
            pack({"a": np.zeros(1, dtype)})
        with pytest.raises(WireError, match="only numeric"):
            unpack(
                msgpack.packb({"a": {b"__ndarray__": True, b"dtype": dtype, b"shape": [1], b"data": pickle.dumps(1)}})
            )


def spoilt(message, count, seed=0):
    """Frames that are cut short, random, changed in one byte, or that have one value of the wrong kind."""
    rng = np.random.default_rng(seed)
    whole = encode(message)
    wrong = [None, "x", -1, 2**63, 1.5, [], {}, b"", [[None]], np.zeros((2, 2)), np.full(50, np.nan), "x" * 2000]
    wrong += [
        {b"__ndarray__": True, b"dtype": "f4", b"shape": shape, b"data": b""}
        for shape in ([2**40] * 3, [-1], 3, [0, 2**63])
    ]

    def changed(value):
        if isinstance(value, dict) and value and rng.random() < 0.9:
            key = list(value)[rng.integers(len(value))]
            return value | {key: changed(value[key])}
        return wrong[rng.integers(len(wrong))]

    yield from (b"", "text", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\x81\x90\x00")
    for _ in range(count):
        place = rng.integers(min(len(whole), 200))
        yield whole[: rng.integers(len(whole))]
        yield rng.bytes(rng.integers(1, 60))
        yield whole[:place] + rng.bytes(1) + whole[place + 1 :]
        yield encode(changed(message))


class Checked:
    metadata = {"ckpt_path": "test"}  # noqa: RUF012

    keys = PLAIN.keys

    def predict(self, question):
        check_observation(question.images, question.state, 2, 50)
        if question.seed == 13:
            raise KeyError("a secret of the server's")
        return CHUNK

    def forget(self, episode):
        pass


SQUARE = [image[:, :2] for image in IMAGES]
GOOD = {
    "openpi": dict(zip(PLAIN.image_keys.values(), SQUARE, strict=True)) | {"observation/state": STATE, "seed": 1},
    "loongforge": request("infer", infer(True)["payload"] | {"images": SQUARE, "seed": 1}),
}


def ask(url, frame):
    with connect(url, proxy=None, max_size=None, close_timeout=0.1) as connection:
        connection.recv(5)
        connection.send(frame)
        return connection.recv(5)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_server_refuses_rubbish_quickly_and_goes_on(protocol):
    with serving(Checked(), protocol, "127.0.0.1", [0]) as (port,):
        url = f"ws://127.0.0.1:{port}"
        refused = 0
        started = time.monotonic()
        failing = GOOD[protocol] | {"seed": 13, "payload": GOOD["loongforge"]["payload"] | {"seed": 13}}
        for frame in [encode(failing), *spoilt(GOOD[protocol], 40)]:
            answer = ask(url, frame)
            reason = answer if isinstance(answer, str) else decode(answer).get("error", {}).get("message")
            refused += reason is not None
            assert reason is None or (len(reason) < 200 and "Traceback" not in reason and "secret" not in reason)
        with pytest.raises(ConnectionClosed):
            ask(url, bytes(MOST_BYTES + 1))
        answer = decode(ask(url, encode(GOOD[protocol])))
        assert_array_equal(answer.get("data", answer)["actions"], CHUNK)
        assert refused > 120
        assert time.monotonic() - started < 30


def test_the_server_answers_as_the_recorded_one_and_has_a_health_check(frames):
    with serving(Checked(), "loongforge", "127.0.0.1", [0, 0]) as (port, health), requests.Session() as session:
        session.trust_env = False
        for name in ("ping", "reset", "reset_no_id", "unknown_type", "bad_version"):
            assert ask(f"ws://127.0.0.1:{port}", frames[f"lf_{name}_request"]) == frames[f"lf_{name}_reply"]
        assert session.get(f"http://127.0.0.1:{health}/healthz").json() == {"ready": True, "ckpt_path": "test"}
        with pytest.raises(InvalidStatus):
            connect(f"ws://127.0.0.1:{port}", proxy=None, origin="https://a.page.example")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_client_turns_rubbish_into_one_kind_of_error(protocol, monkeypatch):
    monkeypatch.setattr(client.uuid, "uuid4", lambda: types.SimpleNamespace(hex="default"))
    good = {"openpi": {"actions": CHUNK, "server_timing": {"infer_ms": 1}}, "loongforge": reply("x", actions=CHUNK)}
    rubbish, errors = [bytes(MOST_BYTES + 1), *spoilt(good[protocol], 40)], []
    greeting = encode(LOONGFORGE if protocol == "loongforge" else {})
    with raw_server(lambda _: rubbish.pop(), greeting) as url:
        while rubbish:
            connection = PROTOCOLS[protocol](url, PLAIN, 5)
            try:
                rows = PLAIN.chunk(connection.infer(dataclasses.replace(QUERY, step=1), 5).actions, STATE, 20)
                assert rows.shape[1] == 20
                assert np.isfinite(rows).all()
            except (ServerError, WireError) as error:
                errors.append(error)
            connection.close()
    assert len(errors) > 100
    assert not [error for error in errors if len(str(error)) > 500 or getattr(error, "kind", "") == "policy_timeout"]


def test_a_silent_server_fails_at_the_timeout_and_its_late_reply_is_never_read():

    async def late(frame):
        await asyncio.sleep(0.6)
        return encode({"actions": CHUNK})

    with raw_server(late) as url:
        connection = PROTOCOLS["openpi"](url, PLAIN, 5)
        started = time.monotonic()
        with pytest.raises(ServerError, match=r"silent for 0.2 s while predicting step 0"):
            connection.infer(QUERY, 0.2)
        assert 0.2 <= time.monotonic() - started < 0.6
        time.sleep(0.6)
        with pytest.raises(ServerError):
            connection.infer(QUERY, 5)
        assert_array_equal(PROTOCOLS["openpi"](url, PLAIN, 5).infer(QUERY, 5).actions, CHUNK)
    with raw_server(lambda _: encode(reply("reset", request_id="an earlier one")), encode(LOONGFORGE)) as url:  # noqa: SIM117
        with pytest.raises(ServerError, match="answered another request"):
            PROTOCOLS["loongforge"](url, PLAIN, 5).infer(QUERY, 5)


@pytest.mark.slow
def test_a_minutes_inference_succeeds():
    """The server's own keep-alive is on, and its loop is blocked."""
    with openpi_server(lambda _: time.sleep(60) or CHUNK) as url:
        assert_array_equal(PROTOCOLS["openpi"](url, PLAIN, 5).infer(QUERY, 90).actions, CHUNK)


def test_a_failure_names_the_address_the_stage_and_the_proxy(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("ws_proxy", f"http://me:secret@{nowhere}")
        with pytest.raises(ServerError, match=f"ws://{nowhere} failed while connecting"):
            PROTOCOLS["openpi"](f"ws://{nowhere}", PLAIN, 1)
        with pytest.raises(ServerError, match=rf"ws://gpu.invalid:1 \(through the proxy {nowhere}\) failed while"):
            PROTOCOLS["openpi"]("ws://gpu.invalid:1", PLAIN, 1)
    with raw_server(None, greeting=None) as url, pytest.raises(ServerError, match="while waiting for its greeting"):
        PROTOCOLS["openpi"](url, PLAIN, 0.3)


def test_the_wrong_protocol_is_named():
    with openpi_server(standing) as url, pytest.raises(UserError, match=r"set policy\.protocol=openpi"):
        PROTOCOLS["loongforge"](url, PLAIN, 5)
    with loongforge_server(standing) as url, pytest.raises(UserError, match=r"Set policy\.protocol=loongforge"):
        PROTOCOLS["openpi"](url, PLAIN, 5)


def test_the_state_is_permuted_as_for_the_papers_pi05():
    mapping = dataclasses.replace(PLAIN, state_order="arms_at_their_actions")
    assert mapping.state_indices(50, 20) == [7, 8, 16, 17, *range(7), *range(9, 16), *range(18, 50)]
    assert mapping.state_indices(56, 21) == [0, 1, 2, 10, 11, *range(3, 10), *range(12, 56)]
    chunk = dataclasses.replace(mapping, arm_actions="relative").chunk(np.zeros((2, 21)), np.arange(56), 21)
    assert_array_equal(chunk, [[0] * 5 + [*range(3, 10), *range(12, 19), 0, 0]] * 2)
    images = dataclasses.replace(PLAIN, image_layout="chw", image_type="float32", cameras=["left_wrist"]).images(
        np.stack(IMAGES)
    )
    assert_equal(images, {"observation/left_wrist": IMAGES[2].transpose(2, 0, 1) / np.float32(255)})


def test_the_defaults_in_python_are_those_of_the_command_line():
    assert MappingConfig().resolved() == PLAIN


@pytest.mark.parametrize(("width", "size", "fits"), [(32, 20, True), (32, 21, True), (21, 20, False), (20, 21, False)])
def test_padding_is_cut_off_but_another_tasks_actions_are_refused(width, size, fits):
    reply = np.arange(2 * width, dtype=np.float32).reshape(2, width)
    if fits:
        assert_array_equal(PLAIN.chunk(reply, STATE, size), reply[:, :size])
    else:
        with pytest.raises(WireError, match=f"shape \\(rows, {size}\\)"):
            PLAIN.chunk(reply, STATE, size)
