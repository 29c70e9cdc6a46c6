# DTU's test scans, as prepared for MVSNet. See docs/evaluation.md.
preset: best
max_size: 1600
stereo:
  refine_poses: false  # the protocol does no alignment, so the cloud must stay in the calibrated frame
fusion:
  min_views: 3
