"""Working files, each under a key that is a hash of all it depends on. What exists is therefore never stale."""

import io
import json
import shutil
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

import cachetools
import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array, DeviceArray
from elasticmvs.io.files import write_whole
from elasticmvs.native.backend import Backend

Value = TypeVar("Value")

CACHE_BYTES = 128 << 20


class Scratch:
    """Arrays in groups, with the recent ones in memory, and facts: small results that outlive the arrays."""

    def __init__(self, folder: Path, backend: Backend, budget: int = CACHE_BYTES) -> None:
        self.folder, self.backend = folder, backend
        self.earlier_facts: dict[str, Any] = {}  # those of the run that finished in this folder
        self.facts: dict[str, Any] = {}  # those that this run has used
        self.lock = threading.Lock()
        self.resize(budget)

    def resize(self, budget: int) -> None:
        """Also empties the cache."""
        self.cache: cachetools.LRUCache[Hashable, Any] = cachetools.LRUCache(budget, lambda value: int(value.nbytes))

    def path(self, group: str, key: str) -> Path:
        return self.folder / group / key

    def has(self, group: str, key: str) -> bool:
        return self.path(group, key).exists()

    def write(self, group: str, key: str, array: Array) -> None:
        array, header = np.ascontiguousarray(array), io.BytesIO()
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
        write_whole(self.path(group, key), header.getvalue(), array.reshape(-1).view(np.uint8).data)

    def read(self, group: str, key: str) -> Array:
        try:
            array: Array = np.load(self.path(group, key))
        except (ValueError, EOFError):
            raise self.damaged(self.path(group, key)) from None
        return array

    @staticmethod
    def damaged(path: Path) -> ElasticMVSError:
        path.unlink(missing_ok=True)
        return ElasticMVSError(f"{path}: a working file was damaged; run the same command to make it again")

    def put(self, group: str, key: str, array: DeviceArray) -> None:
        self.write(group, key, self.backend.download(array))
        self.cached((group, key), lambda: array)

    def get(self, group: str, key: str) -> DeviceArray:
        return self.cached((group, key), lambda: self.backend.upload(self.read(group, key)))

    def cached(self, name: tuple[Hashable, ...], make: Callable[[], Value]) -> Value:
        """For a value with `nbytes`, kept only in memory."""
        with self.lock:
            value: Value | None = self.cache.get(name)
        if value is None:
            value = make()
            if self.cache.getsizeof(value) <= self.cache.maxsize:
                with self.lock:
                    self.cache[name] = value
        return value

    def discard(self, group: str) -> None:
        with self.lock:
            for name in [name for name in self.cache if name[0] == group]:  # type: ignore[index]
                del self.cache[name]
        shutil.rmtree(self.folder / group, ignore_errors=True)

    def note(self, key: str, value: Any) -> None:
        write_whole(self.path("facts", key), json.dumps(value).encode())

    def recall(self, key: str) -> Any:
        """A fact as JSON gives it back, or None."""
        if key in self.earlier_facts:
            self.facts[key] = self.earlier_facts[key]
        elif key not in self.facts and self.has("facts", key):
            try:
                self.facts[key] = json.loads(self.path("facts", key).read_bytes())
            except ValueError:
                raise self.damaged(self.path("facts", key)) from None
        return self.facts.get(key)

    def fact(self, key: str, compute: Callable[[], Any]) -> Any:
        if self.recall(key) is None:
            self.note(key, compute())
        return self.recall(key)
