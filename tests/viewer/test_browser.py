"""`mjxbigym view` and `mjxbigym collect`, driven by keys and the mouse in headless Chromium.

The command runs in this process, so that a test can see the simulation as a person would. It acts only in the page.
Set MJXBIGYM_SCREENSHOTS to a folder to keep pictures of it.
"""

import _thread
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from commands import OWN_AGENT, only_run
from playwright.sync_api import expect, sync_playwright
from scipy.spatial.transform import Rotation

from mjxbigym.runs.record import RunRecord
from mjxbigym.viewer import collect, view

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH"),
]

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=45_000)


@pytest.fixture
def in_browser(run, monkeypatch):
    """Runs a command while `visit` is given its page and its server. Returns what the command printed."""

    def session(arguments, visit):
        servers = []
        has_ended = threading.Event()
        for module in (view, collect):
            monkeypatch.setattr(module, "announce", servers.append)

        def browse():
            try:
                wait_until(lambda: servers or has_ended.is_set())
                if servers:
                    open_page(servers[0], visit)
            finally:
                if not has_ended.is_set():
                    _thread.interrupt_main()

        with ThreadPoolExecutor(1) as pool:
            visiting = pool.submit(browse)
            try:
                printed = run(*arguments, "port=0")
            finally:
                has_ended.set()
            visiting.result()
        assert servers, printed
        return printed

    return session


def open_page(server, visit):
    listening = [c.laddr for c in psutil.Process().net_connections() if c.laddr.port == server.get_port()]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert server.request_share_url() is None
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1100, "height": 760})
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.goto(f"http://127.0.0.1:{server.get_port()}")
        try:
            visit(page, server)
        except BaseException:
            photograph(page, "failure")
            raise
        assert hosts <= {"127.0.0.1", None}  # blobs have none


def photograph(page, name):
    if folder := os.environ.get("MJXBIGYM_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(folder, f"{name}.png"), timeout=120_000)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def type_into(page, number, text):
    """The page's number boxes are the seed's and then the step's."""
    box = page.locator("input[inputmode]:visible").nth(number)
    box.fill(text)
    box.press("Enter")


def test_a_scored_episode_and_a_live_one_are_shown_side_by_side_on_one_timeline(in_browser, run):
    settings = ["task=reach_target_dual", "wbc=builtin"]
    run("evaluate", "policy=scripted", *settings, "episodes=1", "video=false")

    def visit(page, server):
        expect(page.get_by_text("A: scripted on reach_target_dual, seed 620000")).to_be_visible()
        expect(page.get_by_text("as it was scored in scores")).to_contain_text("success")
        expect(page.get_by_text("played now")).to_contain_text("timeout, after 700 steps")
        cameras = page.locator("img[src^='blob:']").first
        page.get_by_role("checkbox").uncheck()
        type_into(page, 1, "1")
        expect(page.get_by_text("not met", exact=True)).to_have_count(4)
        at_the_start = cameras.get_attribute("src")
        type_into(page, 1, "700")
        expect(page.get_by_text("met", exact=True)).to_have_count(2)
        expect(cameras).not_to_have_attribute("src", at_the_start)
        photograph(page, "view")
        type_into(page, 0, "7")
        page.get_by_text("Show it").click()
        expect(page.get_by_text("A: scripted on reach_target_dual, seed 7")).to_be_visible()

    assert in_browser(["view", "run=scripted", "other.run=idle", *settings], visit) == 130


def on_screen(page, server, point):
    (client,) = server.get_clients().values()
    camera = client.camera
    canvas = page.locator("canvas").first.bounding_box()
    x, y, z = Rotation.from_quat(camera.wxyz, scalar_first=True).inv().apply(point - camera.position)
    focal = canvas["height"] / 2 / np.tan(camera.fov / 2)
    return canvas["x"] + canvas["width"] / 2 + focal * x / z, canvas["y"] + canvas["height"] / 2 + focal * y / z


def drag_left_hand(page, server, operator, target):
    """Pull each of the handle's arrows until the hand would be level with `target` along it."""
    body, handle = (server.scene.get_handle_by_name(name) for name in ("/body", "/body/left"))
    for axis in range(3):
        if np.linalg.norm(target - operator.pinch("left")[0]) < 0.035:
            return
        turned = Rotation.from_quat(body.wxyz, scalar_first=True)
        arrow = (turned * Rotation.from_quat(handle.wxyz, scalar_first=True)).as_matrix()[:, axis]
        grip = body.position + turned.apply(handle.position) + 0.15 * arrow
        page.mouse.move(*on_screen(page, server, grip))
        page.mouse.down()
        page.mouse.move(*on_screen(page, server, grip + arrow * (arrow @ (target - operator.pinch("left")[0]))))
        page.mouse.up()
        page.wait_for_timeout(400)


def test_a_reach_is_recorded_in_the_page_and_then_trained_on(in_browser, run, tmp_path, monkeypatch, said):
    operators = []
    script = collect.Controls.script
    monkeypatch.setattr(collect.Controls, "script", lambda *given: (operators.append(given[1]), script(*given))[1])

    def visit(page, server):
        expect(page.get_by_text("Seed 1: ready")).to_be_visible()
        for key, shown in (("n", "left gripper 0% closed"), ("r", "height (m) 0.76"), ("x", "you discarded it")):
            page.keyboard.press(key)
            expect(page.get_by_text(shown)).to_be_visible()
        expect(page.get_by_text("Seed 2: ready")).to_be_visible()
        operator = operators[-1]
        page.keyboard.press("i")
        page.keyboard.press("i")
        wait_until(lambda: operator.stance()[0] > 0.02)
        page.keyboard.press("h")
        wait_until(lambda: not operator.action[0])
        page.wait_for_timeout(1000)
        target = operator.body("red/sphere")[0]
        for _ in range(6):
            drag_left_hand(page, server, operator, target)
        photograph(page, "collect")
        expect(page.get_by_text("Seed 2 is kept")).to_be_visible()

    simulation = ["task=reach_target_single", "wbc=builtin"]
    assert in_browser(["collect", *simulation, "speed=0.5"], visit) == 130
    data = ["demos=human", "demos.path=collected/reach_target_single", "demos.count=1"]
    assert " ".join(data) in said()

    assert run("collect", *simulation, "episodes=1") == ""  # it has them already
    assert "1 of 1" in run("demos", "action=verify", *simulation, *data)
    assert "our success rule holds on 100% of 50 final rows" in said()
    assert run("train", *OWN_AGENT, *data) == ""
    record = RunRecord.read(only_run(tmp_path / "runs"))
    assert record.demos["source"] == "teleoperated"
    assert record.demo_seeds == [2]
    assert "collected with physics=reference" in run("collect", *simulation, "physics=fast")
