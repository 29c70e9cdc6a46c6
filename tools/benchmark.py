"""Scores and times ElasticMVS on a folder of scenes, beside a peer. See docs/benchmarks.md."""

from jsonargparse import auto_cli

from elasticmvs.evaluation.benchmark import benchmark

if __name__ == "__main__":
    auto_cli(benchmark)
