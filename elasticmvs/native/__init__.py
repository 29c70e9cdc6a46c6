"""The compiled kernels, and the devices that run them."""
