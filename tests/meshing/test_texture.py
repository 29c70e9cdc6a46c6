"""A known wall, painted from photos with one fault each, and compared with a clean photo."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from captures import shots_of
from helpers import HEIGHT, WIDTH, cameras, wall, world_of
from meshes import ShotViews, picture_of, sheet, with_alpha

from elasticmvs.io.progress import silent
from elasticmvs.meshing import atlas, charts
from elasticmvs.meshing.mesh import Mesh
from elasticmvs.meshing.samples import samples_of
from elasticmvs.meshing.texture import texture_of

PATCH = np.s_[40:80, 60:100]


@cache
def wall_shots():
    return shots_of(cameras(), world_of(wall()))


def pages_of(mesh, taken, full=None):
    points = sheet(60).positions
    samples = samples_of(points, np.ones_like(points), np.zeros_like(points), len(points))
    return list(texture_of(mesh, samples, ShotViews(taken, full), 8, silent)[0])


def painted(taken, full=None):
    pages = pages_of(mesh := sheet(12), taken, full)
    pieces = [(mesh.positions[p.layout.vertices], p.layout.triangles, p.layout.uv, p.image) for p in pages]
    return *picture_of(pieces, cameras()[0]), len(pages)


def errors_of(taken, **settings):
    """In levels, against the first clean photo after one gain per channel."""
    (picture, shown, _), clean = painted(taken, **settings), wall_shots()[0].photo
    return np.abs(picture * clean[shown].mean(0) / picture[shown].mean(0) - clean)[shown].max(1)


def with_photos(change, views):
    return [
        replace(shot, photo=change(shot.photo.copy(), k)) if k in views else shot for k, shot in enumerate(wall_shots())
    ]


def test_clean_photos():
    errors = errors_of(wall_shots())
    assert errors.mean() < 2.2 and errors.max() < 15


def test_exposure_and_white_balance_leave_no_seam():
    gains = np.random.default_rng(0).uniform(0.6, 1.1, (5, 3))
    errors = errors_of(with_photos(lambda photo, k: (photo * gains[k]).astype(np.uint8), range(5)))
    assert errors.mean() < 2.5 and errors.max() < 15


def test_what_hides_the_wall_in_the_best_photo_is_left_out():
    def bush(photo, _):
        photo[PATCH] = 30, 120, 20
        return photo

    assert errors_of(with_photos(bush, [0])).max() < 20


def test_blurred_photos_are_avoided():
    errors = errors_of(with_photos(lambda photo, _: cv2.blur(photo, (5, 5)), [0, 1, 3]))
    assert errors.mean() < 2.6


def test_masked_pixels_never_show_even_where_no_other_photo_does():
    def masked(secret):
        def change(photo, _):
            photo = with_alpha(photo)
            photo[20:100, 30:130] = *secret, 0
            return photo

        return painted(with_photos(change, range(5)))[0]

    np.testing.assert_allclose(masked((255, 0, 255)), masked((0, 0, 0)), atol=0.5)


def test_a_board_is_not_painted_on_the_wall_behind_it():
    back, board = sheet(12), sheet(2, lambda x, z: 0 * x - 1, half=0.15)
    both = Mesh(np.r_[back.positions, board.positions], np.r_[back.triangles, board.triangles + len(back.positions)])

    def with_board(photo, k):  # of a colour so like the wall's that only the geometry can tell
        outline = cameras()[k].project(board.positions[[0, 2, 8, 6]])[0]
        return cv2.fillConvexPoly(photo, np.rint(outline).astype(np.int32), photo.mean((0, 1)).tolist())

    taken = [replace(shot, depth=0 * shot.depth) for shot in with_photos(with_board, range(5))]
    (page,) = pages_of(both, taken)
    own = page.layout.triangles[: len(back.triangles)]
    picture, shown = picture_of([(both.positions[page.layout.vertices], own, page.layout.uv, page.image)], cameras()[0])
    assert np.abs(picture - wall_shots()[0].photo)[PATCH].mean() < 2.2 and shown[PATCH].all()


def test_the_detail_is_that_of_the_full_photos():
    def reduced(shot, camera):
        photo, depth = (
            cv2.resize(own, (camera.width, camera.height), None, 0, 0, cv2.INTER_AREA)
            for own in (shot.photo, shot.depth)
        )
        return replace(shot, camera=camera, photo=photo, depth=depth)

    small = [reduced(shot, shot.camera.resized(WIDTH // 3, HEIGHT // 3)) for shot in wall_shots()]
    assert errors_of(small, full=wall_shots()).mean() < 2.5 < 4 < errors_of(small).mean()


def test_several_pages_show_what_one_does(monkeypatch):
    one, shown, _ = painted(wall_shots())
    monkeypatch.setattr(atlas, "PAGE_TEXELS", 8000)
    monkeypatch.setattr(charts, "LONGEST_SIDE", 50)
    several, same, count = painted(wall_shots())
    assert count == 3 and (same == shown).all() and np.abs(several - one).max() < 15
