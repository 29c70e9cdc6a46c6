"""The network that tells which pixels lie on one surface part."""
