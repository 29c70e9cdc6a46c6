"""Working arrays, one per view: kept on disk, with the recent ones in memory."""

import shutil
import threading
from pathlib import Path

import cachetools
import numpy as np

from elasticmvs.arrays import DeviceArray
from elasticmvs.native.backend import Backend

CACHE_BYTES = 256 << 20


class Scratch:
    def __init__(self, folder: Path, backend: Backend, budget: int = CACHE_BYTES) -> None:
        self.folder, self.backend = folder, backend
        self.lock = threading.Lock()
        self.cache: cachetools.LRUCache[tuple[str, int], DeviceArray]
        self.cache = cachetools.LRUCache(budget, getsizeof=lambda array: int(array.nbytes))

    def put(self, group: str, index: int, array: DeviceArray) -> None:
        (self.folder / group).mkdir(parents=True, exist_ok=True)
        np.save(self.folder / group / f"{index}.npy", self.backend.download(array))
        self.remember(group, index, array)

    def get(self, group: str, index: int) -> DeviceArray:
        with self.lock:
            array = self.cache.get((group, index))
        if array is None:
            array = self.backend.upload(np.load(self.folder / group / f"{index}.npy"))
            self.remember(group, index, array)
        return array

    def remember(self, group: str, index: int, array: DeviceArray) -> None:
        if array.nbytes <= self.cache.maxsize:
            with self.lock:
                self.cache[group, index] = array

    def discard(self, group: str) -> None:
        with self.lock:
            for key in [key for key in self.cache if key[0] == group]:
                del self.cache[key]
        shutil.rmtree(self.folder / group, ignore_errors=True)
