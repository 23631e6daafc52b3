"""Processes that share one output folder. Each works at a desk of its own, and the last finishes the job."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from pleura.errors import PleuraError
from pleura.progress import say
from pleura.reports.folders import REPORT, TABLES
from pleura.storage import locked, new_folder

T = TypeVar("T")

WORK = ".pleura-unfinished"
STAGE = "stage"  # in WORK: the tables and the report, until all of them are whole
GRACE_SECONDS = 20  # for a launcher's other processes to show up
_DONE = "done"
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)


class Shard(NamedTuple):
    number: int = 1
    of: int = 1
    launched: bool = False
    """A launcher's variables say so. They may be stray, so it takes over from shards that do not come."""

    @classmethod
    def parse(cls, text: str) -> Self:
        given = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
        if not given or not 1 <= int(given[1]) <= int(given[2]):
            raise PleuraError(f"A shard is I/N, where I runs from 1 to N; not {text!r}")
        return cls(int(given[1]), int(given[2]))

    @classmethod
    def of_launcher(cls) -> Self:
        """By torchrun's variables, or else SLURM's."""
        for names in _LAUNCHERS:
            rank, size = (os.environ.get(name, "") for name in names)
            if rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
                return cls(int(rank) + 1, int(size), launched=True)
        return cls()

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.number - 1 :: self.of]


@contextmanager
def finishing(folder: Path, job: str, shard: Shard, work: Callable[[Path], object]) -> Iterator[Path | None]:
    """A desk, with the whole folder locked, for the process that is to finish the job; None for the others.

    One of several shards first does its `work`. Desks are locked and tried only under the folder's lock.
    """
    desks = [folder / WORK / f"{job}-{number}-of-{shard.of}" for number in range(1, shard.of + 1)]
    desk, sharded = desks[shard.number - 1], shard.of > 1
    if not (folder / WORK).exists():
        new_folder(folder)
    with ExitStack() as own:
        if sharded:
            deadline = time.monotonic() + GRACE_SECONDS * shard.launched
            with locked(folder, wait=True):
                _enter(folder, beside={*desks} - {desk})
                own.enter_context(locked(desk))
                (desk / _DONE).unlink(missing_ok=True)
            work(desk)
            while time.monotonic() < deadline and not _all_came(folder, desks):
                time.sleep(0.2)
            (desk / _DONE).touch()
        with locked(folder, wait=sharded):
            own.close()
            missing = [
                number for number, one in enumerate(desks, 1) if sharded and not (one / _DONE).exists()
            ]
            if sharded and (any(map(_is_busy, desks)) or (missing and not shard.launched)):
                _say_awaited(folder, desks, missing)
                yield None
                return
            if missing:
                say(f"Taking over from the shards that are not running: {', '.join(map(str, missing))}.")
            _enter(folder, beside=set())
            for needed in (desk, folder / WORK / STAGE):
                needed.mkdir(parents=True, exist_ok=True)
            yield desk


def publish(folder: Path) -> None:
    """Move the staged files into the folder. It is finished once it has the report."""
    for name in (*TABLES, REPORT):
        if (staged := folder / WORK / STAGE / name).exists():
            staged.replace(folder / name)
    shutil.rmtree(folder / WORK, ignore_errors=True)


def _enter(folder: Path, beside: set[Path]) -> None:
    """Refuse a finished folder, and one that others than these are at work in."""
    if any(_is_busy(desk) for desk in (folder / WORK).glob("*-of-*") if desk not in beside):
        raise FileExistsError(f"Another job is writing to {folder}; wait, or choose another folder")
    stage = folder / WORK / STAGE
    if (stage / REPORT).exists():  # publishing was cut short
        for name in TABLES:
            if not (stage / name).exists():
                (folder / name).unlink(missing_ok=True)
    new_folder(folder)
    (stage / REPORT).unlink(missing_ok=True)
    shutil.rmtree(stage, ignore_errors=True)


def _say_awaited(folder: Path, desks: list[Path], missing: list[int]) -> None:
    if absent := [str(number) for number in missing if not _is_busy(desks[number - 1])]:
        say(f"Shards still to be run: {', '.join(absent[:20])}{' and more' * (len(absent) > 20)}.")
        if any(done.parent not in desks for done in (folder / WORK).glob(f"*/{_DONE}")):
            say(
                f"Shards that ended in {folder} with other inputs, another model, other options or another "
                "number of shards do not count. Give all the same, or end the job by leaving out --shard."
            )


def _all_came(folder: Path, desks: list[Path]) -> bool:
    with locked(folder, wait=True):
        return all((desk / _DONE).exists() or _is_busy(desk) for desk in desks)


def _is_busy(desk: Path) -> bool:
    try:
        with locked(desk):
            return False
    except FileExistsError:
        return True
