"""A private folder for uploads, which does not outlive its server."""

import atexit
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pleura.storage import cache_folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It lies in the cache, since the temporary folder is often memory."""
    root = cache_folder() / "uploads"
    root.mkdir(mode=0o700, exist_ok=True)
    for left in root.glob("server-*.lock"):
        with suppress(Timeout), _holding(left):  # a lock that is free belonged to a killed server
            pass
    with _holding(root / f"server-{secrets.token_hex(8)}.lock") as folder:
        folder.mkdir(mode=0o700)
        atexit.register(remove, folder)  # what a thread still writes during the shutdown
        yield folder


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _holding(lock: Path) -> Iterator[Path]:
    """The lock's folder, which is removed afterwards."""
    with FileLock(lock, blocking=False):
        try:
            yield lock.with_suffix("")
        finally:
            remove(lock.with_suffix(""))
    lock.unlink(missing_ok=True)
