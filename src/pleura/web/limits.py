"""What the server takes on. See docs/api.md."""

from dataclasses import dataclass

GIB = 2**30


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 2 * GIB
    request_files: int = 5_000
    requests: int = 64
    """At the same time."""
    stored_bytes: int = 20 * GIB
    """Of all uploads on disk."""
    cases: int = 10_000
    """In the worklist."""
    silent_seconds: float = 60
    """An upload that sends nothing for so long is given up."""


def size(limit: int) -> str:
    return f"{limit // GIB} GiB" if limit % GIB == 0 else f"{limit:,} bytes"
