"""The one way that a function becomes a compiled kernel."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

from meterlens.runtime import progress

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the install folder nor the user's cache can be written
        return numba.njit(function, **options)


def kernel(function: Function) -> Function:
    return _compiled(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered so that they vectorise. NaN keeps its meaning."""
    return _compiled(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


class _CompileNotice(event.Listener):
    told = False

    def on_start(self, started: event.Event) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("meterlens."):
            self.told = True
            progress.note("Compiling for this machine. This happens once; later runs start at once.")

    def on_end(self, ended: event.Event) -> None:
        return


event.register("numba:compile", _CompileNotice())
