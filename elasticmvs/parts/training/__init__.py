"""Training the network, with no labels but what the project's own PatchMatch finds."""

from importlib.util import find_spec

from elasticmvs.errors import ElasticMVSError


def require_training_libraries(purpose: str, *modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise ElasticMVSError(f"{purpose} needs {module}: install ElasticMVS with its extra `train` or `all`")
