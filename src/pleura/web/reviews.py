"""Accepted and rejected findings, kept on disk by the image's content, whatever its name or the model."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

from pleura.classes import class_key
from pleura.errors import PleuraError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"PLRV")
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS salt (value BLOB NOT NULL);
INSERT INTO salt SELECT randomblob(32) WHERE NOT EXISTS (SELECT 1 FROM salt);
CREATE TABLE IF NOT EXISTS reviews (
    image TEXT NOT NULL, key TEXT NOT NULL, name TEXT NOT NULL, patient TEXT NOT NULL, finding TEXT NOT NULL,
    present INTEGER NOT NULL, rivals TEXT NOT NULL, model TEXT NOT NULL, file TEXT NOT NULL, slice INTEGER,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (image, key)
);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
"""
HEADER = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
COLUMNS = "image, name, patient, finding, present, rivals, model, file, slice"


class Review(NamedTuple):
    image: str
    """The digest of its files."""
    name: str
    patient: str
    """A pseudonym, or empty."""
    finding: str
    present: bool
    rivals: list[str]
    """A one-label model's other classes."""
    model: str
    file: str
    """The name of the user's file that holds just the image or the slice. Empty if there is none."""
    slice: int | None
    """In a volume, the one that was shown for the finding."""


def ruled_out(reviews: list[Review]) -> set[str]:
    """The keys of the other classes of a one-label model, once one of them is accepted."""
    return {class_key(rival) for review in reviews if review.present for rival in review.rivals}


def default_file() -> Path:
    return Path(platformdirs.user_data_dir("pleura"), "reviews.sqlite")


class Reviews:
    """Several servers may share one file."""

    def __init__(self, file: Path) -> None:
        self.file = file
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(file, os.O_CREAT | os.O_RDONLY, 0o600))  # it holds file names
        with self._explained():
            self._database = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
            application, version, tables = self._database.execute(HEADER).fetchone()
            if not tables:
                self._database.executescript(f"BEGIN IMMEDIATE; {SCHEMA} COMMIT;")
            elif application != APPLICATION_ID:
                raise PleuraError(f"{file} is no file of Pleura's reviews.")
            elif version > FORMAT_VERSION:
                raise PleuraError(f"{file} has format version {version}: it needs a newer Pleura.")
            self._database.execute("PRAGMA secure_delete = ON")
            [self._salt] = self._database.execute("SELECT value FROM salt").fetchone()

    def save(self, review: Review) -> None:
        """Accepting a class of a one-label model withdraws the acceptance of its others."""
        row = (*review[:5], json.dumps(review.rivals), *review[6:], class_key(review.finding))
        with self._database as database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany(
                "DELETE FROM reviews WHERE image = ? AND key = ? AND present",
                [(review.image, key) for key in ruled_out([review])],
            )
            database.execute(
                f"REPLACE INTO reviews ({COLUMNS}, key) VALUES ({', '.join('?' * len(row))})", row
            )

    def withdraw(self, image: str, finding: str) -> None:
        self._database.execute("DELETE FROM reviews WHERE image = ? AND key = ?", (image, class_key(finding)))

    def of(self, image: str) -> list[Review]:
        return self._selected("WHERE image = ?", image)

    def all(self) -> list[Review]:
        """The oldest first."""
        return self._selected("")

    def images(self) -> int:
        return int(self._database.execute("SELECT count(DISTINCT image) FROM reviews").fetchone()[0])

    def pseudonym(self, patient: str) -> str:
        """The same for each image of a patient, so that training keeps them in one split."""
        digest = hashlib.blake2b(patient.encode(errors="replace"), digest_size=8, key=self._salt)
        return patient and f"p{digest.hexdigest()}"

    def close(self) -> None:
        self._database.close()

    def _selected(self, condition: str, *values: str) -> list[Review]:
        rows = self._database.execute(f"SELECT {COLUMNS} FROM reviews {condition} ORDER BY rowid", values)
        return [
            Review(image, name, patient, finding, bool(present), json.loads(rivals), *rest)
            for image, name, patient, finding, present, rivals, *rest in rows
        ]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise PleuraError(f"The reviews in {self.file} cannot be opened: {error}.") from error
