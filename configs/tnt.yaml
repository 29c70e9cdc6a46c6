# Tanks and Temples, as downloaded or as prepared for MVSNet. See docs/evaluation.md.
preset: best
max_size: 2048
fusion:
  min_views: 3
