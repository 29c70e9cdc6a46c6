"""A textured mesh as one glTF 2.0 file (.glb), by trimesh."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from scipy.spatial.transform import Rotation

from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import write_whole
from elasticmvs.io.images import SETTINGS, encoded
from elasticmvs.meshing.mesh import Mesh
from elasticmvs.meshing.texture import Page

Up = Literal["y", "z", "photos"]

LINEAR, TRILINEAR, CLAMP = 9729, 9987, 33071  # glTF's codes
Y_UP_FROM_Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True)
class Jpeg:
    """What trimesh takes for an image. Given Pillow's, it would compress it again, at quality 75."""

    content: bytes
    format = "JPEG"

    def save(self, file: BinaryIO, format: str) -> None:
        file.write(self.content)


def turn_to_y_up(up: Up | None, upwards: Array) -> Array:
    """(3, 3). By default, whichever of the scene's y and z is nearer to `upwards` becomes y."""
    if up == "photos":
        return np.asarray(Rotation.align_vectors([[0, 1, 0]], [upwards])[0].as_matrix())
    return np.eye(3) if up == "y" or (not up and upwards[1] > max(upwards[2], 0.5)) else Y_UP_FROM_Z_UP


def write_glb(path: Path, mesh: Mesh, pages: Iterable[Page], origin: Array, turn: Array) -> None:
    """The float32 vertices are those of `mesh`. One node, in doubles, adds `origin` and then applies `turn`."""
    import trimesh

    scene, placement = trimesh.Scene(), np.eye(4)
    placement[:3] = np.column_stack([turn, turn @ origin])
    scene.graph.update("model", matrix=placement)
    for number, page in enumerate(pages):
        name, layout = f"page_{number}", page.layout
        image = Jpeg(encoded(page.image, ".jpg", SETTINGS[".jpg"]).tobytes())
        material = trimesh.visual.material.PBRMaterial(
            name, baseColorTexture=image, metallicFactor=0, roughnessFactor=1, doubleSided=True
        )
        part = trimesh.Trimesh(
            mesh.positions[layout.vertices],
            layout.triangles,
            vertex_normals=mesh.vertex_normals[layout.vertices],
            visual=trimesh.visual.TextureVisuals(layout.uv, material),
            process=False,
        )
        scene.add_geometry(part, name, name, parent_node_name="model")

    def finish(tree: dict[str, Any]) -> None:
        tree["extensionsUsed"] = ["KHR_materials_unlit"]  # the photos hold the light
        tree["samplers"] = [{"magFilter": LINEAR, "minFilter": TRILINEAR, "wrapS": CLAMP, "wrapT": CLAMP}]
        for material in tree["materials"]:
            material["extensions"] = {"KHR_materials_unlit": {}}
        for texture in tree["textures"]:
            texture["sampler"] = 0

    write_whole(path, trimesh.exchange.gltf.export_glb(scene, include_normals=True, tree_postprocessor=finish))
