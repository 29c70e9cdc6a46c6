"""Quadric edge collapses down to a budget of faces, by fast-simplification."""

import numpy as np

from elasticmvs.meshing.mesh import Mesh


def simplified(mesh: Mesh, faces: int) -> Mesh:
    """With no more than `faces` faces."""
    import fast_simplification

    if len(mesh.triangles) <= faces:
        return mesh
    unit = np.sqrt(np.median(mesh.areas))  # its thresholds suit faces of about this size
    points, triangles = mesh.positions / unit, mesh.triangles
    # A collapse along a border costs nothing on a plane, and eats into it. So borders give way last.
    for keeps_borders, aggressiveness in (True, 5), (False, 7), (False, 12):
        if len(triangles) > faces:
            points, triangles = fast_simplification.simplify(
                points, triangles, target_count=faces, agg=aggressiveness, preserve_border=keeps_borders
            )
    # Where a bubble or a handle has collapsed, two faces lie back to back.
    _, twins, counts = np.unique(np.sort(triangles, 1), axis=0, return_inverse=True, return_counts=True)
    result = Mesh(points * unit, triangles[counts[twins.ravel()] == 1])
    largest = np.sort(np.argsort(-result.areas, kind="stable")[:faces])  # if no collapse was left
    return result.with_faces(largest[result.areas[largest] > 0])
