"""The experiments of the appendix of the paper, behind tools/ablate.py. They need the extra `all`."""
