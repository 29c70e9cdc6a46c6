"""Checks a cloud against points that pycolmap triangulates. See docs/benchmarks.md."""

from jsonargparse import auto_cli

from elasticmvs.evaluation.sparse_check import check_sparse

if __name__ == "__main__":
    auto_cli(check_sparse)
