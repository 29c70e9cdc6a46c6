"""Cameras, vectors and thinning."""
