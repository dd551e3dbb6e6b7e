"""Cleaned curves on disk, to be read back in order of meter id however they fell into batches."""

import pickle
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from meterlens.files.spill import SpillFolder
from meterlens.meters.curves import DayCurves

_ALIGNMENT_BYTES = 64


@dataclass(frozen=True)
class _Stored:
    meter_ids: tuple[str, ...]
    skeleton: bytes  # the pickle, less its arrays
    path: Path
    arrays: tuple[slice, ...]  # where each lies in the file


class CurveStore:
    """The files are mapped into memory, so that taking a few meters from each reads no more than those."""

    def __init__(self) -> None:
        self._folder = SpillFolder()
        self._stored: list[_Stored] = []

    def add(self, curves: DayCurves) -> None:
        buffers: list[pickle.PickleBuffer] = []
        bare = replace(curves, meter_ids=(), findings=(), account=None)
        skeleton = pickle.dumps(bare, 5, buffer_callback=buffers.append)
        path, arrays = self._folder.new_file(".arrays"), []
        with path.open("wb") as file:
            for buffer in buffers:
                start = file.tell()
                arrays.append(slice(start, start + file.write(buffer.raw())))
                file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
        self._stored.append(_Stored(curves.meter_ids, skeleton, path, tuple(arrays)))

    def between(self, first_id: str, last_id: str) -> list[DayCurves]:
        """The meters from one id to another, both included."""
        found = []
        for stored in self._stored:
            start, stop = bisect_left(stored.meter_ids, first_id), bisect_right(stored.meter_ids, last_id)
            if start < stop:
                mapped = np.asarray(np.memmap(stored.path, mode="r"))
                bare = pickle.loads(stored.skeleton, buffers=[mapped[place] for place in stored.arrays])
                found.append(replace(bare, meter_ids=stored.meter_ids).of_meters(start, stop))
        return found
