"""report.html: one file that opens offline. It holds no script, and every name in it is escaped."""

import base64
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import cv2
import numpy as np

from elasticmvs.fusion.fuse import Tally
from elasticmvs.geometry.arrays import Array, length, unit_length
from elasticmvs.geometry.camera import Camera
from elasticmvs.io.files import appearing_whole
from elasticmvs.io.pictures import as_jpeg, draw_cloud
from elasticmvs.io.ply import RGB, columns
from elasticmvs.io.ply_reader import read_vertices
from elasticmvs.run.maps import StoredMaps
from elasticmvs.run.record import StoredView
from elasticmvs.run.summary import Summary

DRAWN_POINTS, WIDTH, HEIGHT = 200_000, 400, 320
PLAIN = 5  # grey levels of the Laplacian
PANELS = ("photo", "depth", "normals", "confidence", "parts")

HEAD = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>ElasticMVS report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1220px; margin: auto; padding: 1em; overflow-wrap: anywhere }
img { max-width: 100%; vertical-align: top } td, th { text-align: left; padding-right: 2em }
figure { margin: 1.5em 0; width: fit-content } figcaption { display: flex; color: #555 }
figcaption span { flex: 1 } h3 { margin: 0; font-size: 1em } h3 small { font-weight: normal } .advice { color: #a33d00 }
</style>
"""


def image(jpeg: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'


def cloud_pictures(cloud: Path, views: Sequence[StoredView]) -> list[Array]:
    """From the left, front and right of a typical camera."""
    vertices = read_vertices(cloud, DRAWN_POINTS)
    positions, colours = columns(vertices), columns(vertices, RGB, np.uint8)
    middle = np.median(positions[::20], axis=0)
    radius = max(float(np.percentile(length(positions[::20] - middle), 90)), 1e-12)
    axes = np.array([view.camera.axis for view in views])
    rotation, pictures = views[int((axes @ unit_length(axes.mean(0))).argmax())].camera.cam_from_world[:3, :3], []
    intrinsics = np.array([[1.3 * HEIGHT, 0, WIDTH / 2], [0, 1.3 * HEIGHT, HEIGHT / 2], [0, 0, 1]])
    for turn in (-0.6, 0, 0.6):
        pose = np.eye(4)
        pose[:3, :3] = cv2.Rodrigues(np.array([0.2, 0, 0]))[0] @ cv2.Rodrigues(np.array([0, turn, 0.0]))[0] @ rotation
        pose[:3, 3] = [0, 0, 2.6 * radius] - pose[:3, :3] @ middle
        pictures.append(draw_cloud(positions, colours, Camera(intrinsics, pose, WIDTH, HEIGHT)))
    return pictures


def grey_photo(maps: StoredMaps, index: int) -> Array:
    strip = cv2.imdecode(np.frombuffer(maps.preview(index), np.uint8), cv2.IMREAD_GRAYSCALE)
    return np.array_split(np.asarray(strip), len(PANELS), axis=1)[0]


def sharpness_of(grey: Array) -> float:
    return float(np.percentile(np.abs(cv2.Laplacian(grey, cv2.CV_32F)), 80))


def advice_on(maps: StoredMaps, index: int, tally: Tally, usual: float, is_dullest: bool) -> str | None:
    """`usual` is the median share of pixels that other views confirm. A blurred photo may get its depth from them."""
    if tally.agreed >= max(0.4 * usual, 0.1) and not is_dullest:
        return None
    view, grey = maps.views[index], grey_photo(maps, index)
    if np.percentile(grey, 90) < 30 or np.percentile(grey, 10) > 245:
        return "The photo is very dark or washed out. Expose it better, or leave it out."
    if sharpness_of(grey) < PLAIN:
        return "The photo is mostly plain, blurred or masked. Take it sharper, with some texture in the frame."
    if len(view.sources) < 3:
        return "Few photos overlap this one. Add some from a step to either side."
    if tally.confident > 3 * tally.agreed and tally.confident > 0.1:
        return "Its depth disagrees with the other views. Its pose may be wrong, or things moved, or they reflect."
    return "Little of it matches other photos. Check its pose and depth range, and that others show the same things."


def sections(cloud: Path, maps: StoredMaps, tallies: Sequence[Tally], summary: Summary) -> Iterator[str]:
    yield HEAD
    yield f"<h1>{escape(maps.folder.resolve().name)}</h1><p>{summary.points:,} points from {summary.views} views.</p>"
    if summary.points:
        pictures = cloud_pictures(cloud, maps.views)
        yield " ".join(image(as_jpeg(picture), "the cloud") for picture in pictures)
    yield from (f'<p class="advice">{escape(note)}</p>' for note in summary.notes)

    rows = [(name, f"{seconds:.1f} s") for name, seconds in summary.seconds.items()]
    rows += [
        ("total", f"{sum(summary.seconds.values()):.1f} s"),
        ("peak memory", f"{summary.peak_memory_mb or '?'} MB"),
    ]
    rows += [("device", f"{summary.backend} ({summary.instruction_set}), {summary.threads} threads")]
    yield "<h2>Times</h2><table>" + "".join(f"<tr><th>{escape(a)}<td>{escape(b)}" for a, b in rows) + "</table>"

    usual = float(np.median([tally.agreed for tally in tallies]))
    sharpness = np.array([sharpness_of(grey_photo(maps, k)) for k in range(len(tallies))])
    dullest = (sharpness < min(np.median(sharpness) / 4, PLAIN)).tolist()
    advice = {k: text for k, tally in enumerate(tallies) if (text := advice_on(maps, k, tally, usual, dullest[k]))}
    yield "<h2>Advice</h2>" + ("<ul>" if advice or summary.left_out else "<p>No view did badly.</p><ul>")
    yield from (f'<li><a href="#view{k}">{escape(maps.views[k].name)}</a>: {text}' for k, text in advice.items())
    if summary.left_out:
        causes = "missing, blank, overlapping no other photo or not fitting the others"
        yield f"<li>Left out, as {causes}: {escape(', '.join(summary.left_out))}"
    yield "</ul><h2>Views</h2>"
    for index, (view, tally) in enumerate(zip(maps.views, tallies, strict=True)):
        shares = f"{tally.confident:.0%} of its pixels are confident, and other views confirm {tally.agreed:.0%}"
        yield f'<figure id="view{index}"><h3>{escape(view.name)} <small>{shares}</small></h3>'
        yield f'<div class="advice">{advice.get(index, "")}</div>{image(maps.preview(index), ", ".join(PANELS))}'
        yield "<figcaption>" + "".join(f"<span>{panel}</span>" for panel in PANELS) + "</figcaption></figure>\n"


def write_report(path: Path, cloud: Path, maps: StoredMaps, tallies: Sequence[Tally], summary: Summary) -> None:
    with appearing_whole(path) as unfinished, unfinished.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(sections(cloud, maps, tallies, summary))
