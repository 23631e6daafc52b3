"""Whatever a decoder raises, as an error that names the file and the cause."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from pleura.imaging.image import UnreadableError


@contextmanager
def blamed_on(name: object, kind: str = "file") -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, GeneratorExit, ImportError):
        raise
    except BaseException as error:  # a panic in a Rust decoder is no Exception
        raise UnreadableError(f"{name}: {cause_of(error, kind)}") from error


def cause_of(error: BaseException, kind: str) -> str:
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, MemoryError):
        return "too large for the memory that is free"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = textwrap.shorten(str(error), 160, placeholder=" ...") or type(error).__name__
    return f"damaged or truncated {kind} ({detail})"
