"""A box on a floor with z up, as photos with EXIF and as videos."""

from functools import cache

import av
import numpy as np
from captures import shots_of
from helpers import PATTERN
from PIL import Image

from elasticmvs.synthetic.render import World, look_at
from elasticmvs.synthetic.shapes import Box

YARD = World(
    [(Box((0, 0, -0.001), (30, 30, 0.001)), PATTERN), (Box((0, 0, 0.3), (0.4, 0.3, 0.3)), PATTERN)], lamp=(-1, -4, 4)
)


@cache
def walk(count=8, degrees=56):
    """Around the box, from 1.7 above the floor."""
    angles = np.radians(np.linspace(0, degrees, count) + 10)
    places = np.column_stack([2 * np.sin(angles), -2 * np.cos(angles), 1.7 + 0.1 * np.sin(5 * angles)])
    return shots_of([look_at(place, (0, 0, 0.1), 400, 400, 300) for place in places], YARD)


def write_photo(path, photo, fix=None, orientation=1):
    """`fix` is the latitude, longitude and altitude."""
    exif = Image.Exif()
    exif[0x112] = orientation
    if fix is not None:
        parts = [(float(abs(own) // 1), float(abs(own) * 60 % 60 // 1), float(abs(own) * 3600 % 60)) for own in fix[:2]]
        exif[0x8825] = {1: "NS"[int(fix[0] < 0)], 2: parts[0], 3: "EW"[int(fix[1] < 0)], 4: parts[1]}
        exif[0x8825] |= {} if fix[2] is None else {5: bytes([int(fix[2] < 0)]), 6: float(abs(fix[2]))}
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(photo[..., ::-1].copy()).save(path, quality=95, exif=exif)


def write_video(path, photos, codec="libx264", degrees=0):
    """`degrees` is the turn, anticlockwise, that a player must apply."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25)
        container.metadata["title"], context = "cafe", stream.codec_context
        context.height, context.width = np.rot90(photos[0], degrees // 90).shape[:2]
        context.bit_rate, context.gop_size = 6_000_000, 6
        if degrees:
            stream.set_display_rotation(degrees)
        for photo in photos:
            stored = np.ascontiguousarray(np.rot90(photo, -degrees // 90))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(stored, format="bgr24")))
        container.mux(stream.encode())
    return path


def degrees_off_level(views, shots):
    """Between z and the true up, as the views' cameras see them."""
    found, true = (np.array([one.camera.cam_from_world[:3, 2] for one in group]) for group in (views, shots))
    return np.degrees(np.arccos((found * true).sum(1).clip(-1, 1))).max()
