"""Correcting poses and lenses from what stereo has matched."""
