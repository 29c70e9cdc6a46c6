"""Posed photos to depth maps and a dense point cloud."""

from elasticmvs.errors import ElasticMVSError
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.options import Options
from elasticmvs.pipeline import fuse, fuse_depth_maps, reconstruct
from elasticmvs.run.summary import Summary
from elasticmvs.stereo.options import StereoOptions

__all__ = [
    "ElasticMVSError",
    "FusionOptions",
    "Options",
    "StereoOptions",
    "Summary",
    "fuse",
    "fuse_depth_maps",
    "reconstruct",
]
