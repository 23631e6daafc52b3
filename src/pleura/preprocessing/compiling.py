"""Numba's compiler, as every kernel uses it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """It frees the interpreter's lock, and its machine code is kept wherever Numba can write."""

    def compiled(function: Function) -> Function:
        try:
            return cast("Function", njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:  # a read-only installation and no home folder, as in many containers
            return cast("Function", njit(nogil=True, **options)(function))

    return compiled
