"""Bytes under keys, in a SQLite file that runs share. What comes out is what went in, or nothing."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pleura.errors import PleuraError

KEYS_A_QUERY = 900  # old builds of SQLite take 999 parameters
# No waiting for the disk: the journal undoes a killed write, and checksums catch what a power cut leaves.
SETUP = "PRAGMA page_size = 16384; PRAGMA synchronous = OFF"
SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INT, value BLOB)"
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_READONLY)


@dataclass(frozen=True)
class Store:
    """Any entry may go missing: a damaged one counts as absent, and a damaged file is begun again."""

    file: Path

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found: dict[bytes, bytes] = {}
        with self._mending(), connected(self.file) as database:
            database.text_factory = bytes
            database.execute(SCHEMA)
            for start in range(0, len(keys), KEYS_A_QUERY):
                some = keys[start : start + KEYS_A_QUERY]
                query = f"SELECT key, checksum, value FROM entries WHERE key IN ({','.join('?' * len(some))})"
                for key, checksum, value in database.execute(query, some).fetchall():
                    if type(key) is type(value) is bytes and checksum == _checksum(key, value):
                        found[key] = value
        return list(map(found.get, keys))

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """All of them, or none."""
        if rows := [(key, _checksum(key, value), value) for key, value in entries]:
            with self._mending(), connected(self.file) as database, database:
                database.execute(SCHEMA)
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    @contextmanager
    def _mending(self) -> Iterator[None]:
        try:
            yield
        except (PleuraError, UnicodeDecodeError) as error:  # SQLite's message may quote a garbled schema
            code = getattr(error.__cause__, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            if code & 0xFF not in DAMAGED:
                raise
            if code != sqlite3.SQLITE_READONLY_DBMOVED:  # another run has begun it again already
                self.file.unlink(missing_ok=True)


@contextmanager
def connected(file: Path) -> Iterator[sqlite3.Connection]:
    if not file.exists():  # it holds patients' images, so only this user may read it
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
    try:
        with closing(sqlite3.connect(file, timeout=600, check_same_thread=False)) as database:
            database.executescript(SETUP)
            yield database
    except sqlite3.Error as error:
        raise PleuraError(
            f"The image cache {file} failed: {error}. Is its disk full? "
            "It is safe to delete; PLEURA_CACHE moves it."
        ) from error


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))
