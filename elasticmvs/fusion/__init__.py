"""From depth maps to points."""
