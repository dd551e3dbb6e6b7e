"""What runs on an executor. This module imports nothing heavy, so that it can set thread limits first."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from meterlens.problems import MeterlensError
from meterlens.runtime.threads import thread_limit

Work = Callable[[int, Iterator[Any]], Iterable[Any]]  # from a partition's number and items to its new items


@dataclass(frozen=True)
class _Refusal:
    error: MeterlensError


class Task:
    """Work on one partition, on one thread.

    A fault in the input travels on as an item, because Spark would retry a raised error and bury its message.
    """

    def __init__(self, work: Work) -> None:
        from pyspark import cloudpickle

        self._pickled = cloudpickle.dumps(work)

    def __call__(self, partition: int, items: Iterator[Any]) -> Iterator[Any]:
        for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, "1")
        try:
            with thread_limit(1):
                yield from pickle.loads(self._pickled)(partition, unless_refused(items))
        except MeterlensError as error:
            yield 0, _Refusal(error)  # with a key, so that it can pass a shuffle
            for _ in items:  # Spark discards a worker that leaves input unread
                pass


def as_records(pairs: Iterable[tuple[int, Any]]) -> Iterator[bytes]:
    """In the form that the JVM shuffles: a partition's number, then what goes there."""
    for pair in pairs:
        yield pair[0].to_bytes(8, "big")
        yield pickle.dumps(pair, pickle.HIGHEST_PROTOCOL)


def unless_refused(items: Iterable[Any]) -> Iterator[Any]:
    """Pass on what tasks gave, raising the first error that one of them met."""
    for item in items:
        if isinstance(item, tuple) and item and isinstance(item[-1], _Refusal):
            raise item[-1].error
        yield item
