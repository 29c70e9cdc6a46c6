"""The report and the viewer, in Chromium."""

import io
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from captures import shots, write_colmap
from helpers import read_cloud
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from elasticmvs import reconstruct
from elasticmvs.export.viewer.server import start_viewer

QUIET = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]


@pytest.fixture
def page():
    """Requests to anywhere but this machine are refused."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 900, "height": 600})
        page.route(
            lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"), lambda route: route.abort()
        )
        yield page
        browser.close()


def test_report(page, tmp_path):
    name = "<img src=x onerror=document.title=1> &amp; 'co"
    shown = "%3Cimg src=x onerror=document.title=1%3E &amp; 'co"  # no file's name may hold < or > on Windows
    taken = [replace(shots()[0], name=name + ".png"), *shots()[1:4]]
    taken.append(replace(shots()[4], photo=cv2.blur(shots()[4].photo, (61, 61))))
    reconstruct(write_colmap(tmp_path, taken), tmp_path / "<b>run")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "<b>run/report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator("h1").inner_text() == "<b>run"
    assert any(heading.startswith(shown) for heading in page.locator("h3").all_inner_texts())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [400] * 3 + [1200] * 5
    assert "stereo" in page.locator("table").inner_text()
    (advice,) = page.locator("li").all_inner_texts()
    assert advice.startswith("4: ") and "blurred" in advice


def test_viewer(page, finished):
    def grey_pixels():
        picture = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))[:, :550].astype(int)
        return np.sum((picture.min(-1) > 90) & (np.ptp(picture, axis=-1) < 40))

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server, confidence = start_viewer(finished, port, 10**6), read_cloud(finished)["confidence"]
    try:
        if (table := Path("/proc/net/tcp")).exists():
            listening = [
                line.split()[1] for line in table.read_text().splitlines() if f":{port:04X} 00000000:0000 0A" in line
            ]
            assert listening == [f"0100007F:{port:04X}"]
        page.goto(f"http://127.0.0.1:{server.get_port()}")
        expect(page.get_by_text(f"{len(confidence):,} of {len(confidence):,} points, 5 cameras")).to_be_visible(
            timeout=60_000
        )
        before = next((count for _ in range(100) if (count := grey_pixels()) > 10_000), 0)
        assert before
        page.get_by_role("slider").first.press("End")
        expect(page.get_by_text(f"{(confidence >= 1).sum():,} of {len(confidence):,} points")).to_be_visible(
            timeout=60_000
        )
        assert any(grey_pixels() < before / 2 for _ in range(100))
    finally:
        server.stop()
