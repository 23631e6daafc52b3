"""The viewer's cases, scored in the background. All tabs share them, and only the event loop changes them."""

import asyncio
import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import HTTPException

from pleura.engine import workers
from pleura.imaging.formats import format_of
from pleura.inference.results import Result
from pleura.web.pictures import thumbnail
from pleura.web.receiving import Receiver
from pleura.web.scoring import Scorer
from pleura.web.slices import image_files
from pleura.web.uploads import Input, Upload


@dataclass(eq=False)
class Case:
    input: Input
    image: str
    """The digest of its files, by which its reviews are kept."""
    patient: str
    sample: bool
    result: Result | None = None
    """None while it waits."""
    thumbnail: str | None = None
    image_files: dict[int | None, Path] = field(default_factory=dict)
    """By slice, once it has been read."""
    force: bool = False
    changed: int = 0
    """The worklist's version at its last change."""
    run: int = 0
    """And when it was last sent to be scored."""

    @property
    def id(self) -> str:
        """The same after a restart, so that an old tab never reviews another image."""
        return hashlib.sha256(f"{self.image} {self.input.name}".encode()).hexdigest()[:16]

    def users_file(self, index: int | None) -> str:
        """The name of the user's file that holds just the image, or this slice. Empty if there is none."""
        path = self.image_files.get(index)
        return self.input.upload.files[path] if path and not self.sample else ""


class Worklist:
    def __init__(self, scorer: Scorer, receiver: Receiver, most_cases: int) -> None:
        self._scorer, self._receiver, self._most_cases = scorer, receiver, most_cases
        self.model = scorer.default
        self.cases: dict[str, Case] = {}
        self.version = 0
        self.epoch = secrets.token_hex(4)
        """Changes when cases go, upon which a tab fetches the whole list."""
        self._waiting: asyncio.Queue[tuple[Case, int]] = asyncio.Queue()

    def __getitem__(self, key: str) -> Case:
        if key not in self.cases:
            raise HTTPException(404, "This case is no longer in the worklist. Open its file again.")
        return self.cases[key]

    async def add(self, upload: Upload, *, sample: bool) -> list[Case]:
        """The upload's cases. Those that are listed already stay as they are."""
        new = {}
        try:
            found = await self._scorer.run(_cases_in, upload, sample)
            unlisted = {case.id: case for case in found if case.id not in self.cases}
            if len(self.cases) + len(unlisted) > self._most_cases:
                raise HTTPException(
                    413, f"The worklist holds {self._most_cases:,} cases at most. Clear it first."
                )
            new = unlisted
        finally:
            if not new:
                await self._receiver.discard(upload)
        self.cases |= new
        for case in new.values():
            self.score(case)
        return found

    async def remove(self, keys: list[str]) -> None:
        gone = [self.cases.pop(key) for key in keys]
        self.epoch = secrets.token_hex(4)
        in_use = {case.input.upload for case in self.cases.values()}
        for upload in {case.input.upload for case in gone} - in_use:
            await self._receiver.discard(upload)

    def choose(self, model: str) -> None:
        if model != self.model:
            self.model = model
            while not self._waiting.empty():
                self._waiting.get_nowait()
            for case in self.cases.values():
                case.force = False
                self.score(case)

    def score(self, case: Case) -> None:
        self.touch(case)
        case.result, case.run = None, self.version
        self._waiting.put_nowait((case, case.run))

    def touch(self, case: Case) -> None:
        self.version += 1
        case.changed = self.version

    async def work(self) -> None:
        """Runs until it is cancelled."""
        await asyncio.gather(*(self._work() for _ in range(workers())))

    async def _work(self) -> None:
        while True:
            case, run = await self._waiting.get()
            if case.run == run and self.cases.get(case.id) is case:
                scored = await self._scorer.run(self._scored, case.input, self.model, case.force)
                if case.run == run:  # or the model was changed meanwhile
                    case.result, case.thumbnail, case.image_files = scored
                    self.touch(case)

    def _scored(
        self, one: Input, model: str, force: bool
    ) -> tuple[Result, str | None, dict[int | None, Path]]:
        result, image = self._scorer.examine(one, model, force=force, to_show=True)
        if image:
            with suppress(OSError):  # the case was removed meanwhile
                return result, thumbnail(image), image_files(one.source, image)
        return result, None, {}


def _cases_in(upload: Upload, sample: bool) -> list[Case]:
    """A folder without images is no case: a dropped tree comes in parts, and some hold only stray files."""
    inputs = (one for one in upload.inputs() if one.files[0].is_file())
    return [Case(one, _digest(one), _patient(one), sample) for one in inputs]


def _digest(one: Input) -> str:
    """Saved reviews go by it, so it must stay as it is."""
    digests = set()
    for path in one.files:
        with path.open("rb") as file:
            digests.add(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _patient(one: Input) -> str:
    if format_of(one.files[0]) != "DICOM":
        return ""
    from pleura.imaging.dicom_file import parse  # first: threads must all enter pydicom from its top

    # isort: split
    from pydicom.tag import Tag

    try:
        return str(parse(one.files[0], Tag("PatientID")).get("PatientID") or "")
    except Exception:
        return ""  # reading it names the cause
