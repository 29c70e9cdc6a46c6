"""Repeats the experiments of the paper's appendix. See docs/ablations.md."""

from jsonargparse import auto_cli

from elasticmvs.ablation.parts import embeddings, losses, parts
from elasticmvs.ablation.stereo import candidates, confidence, iterations

if __name__ == "__main__":
    auto_cli([embeddings, losses, parts, candidates, iterations, confidence])
