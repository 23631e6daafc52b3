"""`pleura predict --out`, and the same files for results that are already at hand."""

import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from pleura import __version__
from pleura.engine import workers
from pleura.imaging.image import Series
from pleura.imaging.reader import Source, read
from pleura.inference.loading import load
from pleura.inference.model import Boxes, Inputs, Model, expand
from pleura.inference.results import Result
from pleura.jobs.journal import Entry, Journal, digest, stamp
from pleura.jobs.shards import STAGE, WORK, Shard, finishing, publish
from pleura.parallel import thread_map
from pleura.progress import say, track
from pleura.reports.folders import DICOM, OVERLAYS, is_marked, marked_folder, sweep
from pleura.reports.predictions import Cards, Drawn, Shortlist, draw, write_predictions
from pleura.storage import new_folder

Scored = Iterable[tuple[Source, Result]]
"""Each source is read again, but not scored again. It is shown under its result's `path`."""


def report(
    model: Model | str | os.PathLike[str] | None,
    inputs: Inputs,
    *,
    out: str | os.PathLike[str],
    boxes: Boxes = "positive",
    force: bool = False,
    dicom: bool = False,
    shard: str = "1/1",
) -> list[Result]:
    """Predict, and write overlays, result tables and report.html to the folder `out`.

    `dicom` adds a structured report and secondary captures for each DICOM input, and warns of other inputs.
    After a broken run, the same call goes on. Of the shards "1/N" to "N/N", the last to end merges them and
    returns every result; the others return none.
    """
    part = Shard.parse(shard)
    model = model if isinstance(model, Model) else load(model)
    with Job(model, list(expand(inputs)), Path(out), boxes, force, dicom).run(part) as results:
        return list(results or ())


@dataclass(frozen=True)
class Job:
    """Every input is taken from the journals if it is there, so going on and merging are ordinary runs."""

    model: Model
    sources: Sequence[Source] = field(repr=False)
    folder: Path
    boxes: Boxes = "positive"
    force: bool = False
    dicom: bool = False
    tell: Callable[[str], object] = warnings.warn
    """At the end, it is told which inputs got no DICOM objects."""

    @contextmanager
    def run(self, shard: Shard) -> Iterator[Iterator[Result] | None]:
        """Every result as it comes, or None for a shard that leaves the merging to another."""

        def do_share(desk: Path) -> None:
            share = shard.share(range(len(self.sources)))
            with closing(self._entries(Journal(self.folder, desk), share)) as entries:
                for _ in track(entries, f"Shard {shard.number}/{shard.of}", len(share)):
                    pass

        name = digest(self._settings(), [*map(_name, self.sources)])
        with finishing(self.folder, name, shard, do_share) as desk:
            if desk is None:
                yield None
                return
            if (journal := Journal(self.folder, desk)) and shard.of == 1:
                say(f"Going on with the unfinished work in {self.folder}.")
            with closing(self._finish(journal)) as results:
                yield results

    def _settings(self) -> str:
        model = type(self.model).__name__, self.model.file.checksum
        return digest(__version__, model, self.boxes, self.force, self.dicom)

    def _finish(self, journal: Journal) -> Generator[Result]:
        cards: dict[str, dict[str, Any]] = {}
        files: set[str] = set()
        omitted, notes = [], []

        def noted(entry: Entry) -> Drawn:
            result = entry.drawn.result
            cards[result.model] = self.model.answerer_of(result).card
            files.update(entry.files)
            if entry.no_dicom:
                omitted.append((result.path, entry.no_dicom))
            return entry.drawn

        with closing(self._entries(journal, range(len(self.sources)))) as entries:
            yield from write_predictions(self.folder / WORK / STAGE, map(noted, entries), cards)
        sweep(self.folder / OVERLAYS, files)
        if self.dicom or (journal and is_marked(self.folder / DICOM)):
            sweep(self.folder / DICOM, files)
        if omitted:
            from pleura.reports.dicom import list_omissions

            notes = list_omissions(self.folder / DICOM, omitted)
        publish(self.folder)
        for note in notes:
            self.tell(note)

    def _entries(self, journal: Journal, places: Sequence[int]) -> Generator[Entry]:
        """For the sources at these places, in order."""
        marked_folder(self.folder / OVERLAYS)
        if self.dicom:
            marked_folder(self.folder / DICOM)
            import_module("pleura.reports.dicom")  # now, since pydicom fails if two threads import it at once
        settings, shortlist = self._settings(), Shortlist()

        def entry_at(place: int, *, anew: bool = False) -> Entry:
            source = self.sources[place]
            state = stamp(source)  # before it is read, so that a change meanwhile counts as one
            key = digest(settings, self.model.precision, _name(source), state)
            entry = None if anew else journal.find(key, place + 1)
            if entry and entry.model == self.model.answerer_of(entry.drawn.result).file.checksum:
                return entry
            entry = self._entry(place + 1, source, shortlist, journal)
            if state and entry.drawn.result.status != "error":  # the cause of an error may pass
                journal.add(key, entry)
            return entry

        with closing(thread_map(entry_at, places, workers())) as entries:  # type: ignore[type-var]
            for place, entry in zip(places, entries, strict=True):
                if not entry.drawn.pictures and shortlist.wants(entry.drawn.result):
                    entry = entry_at(place, anew=True)  # more urgent inputs have changed since
                shortlist.add(entry.drawn.result)
                yield entry

    def _entry(self, number: int, source: Source, shortlist: Shortlist, journal: Journal) -> Entry:
        result, image = self.model.examine(source, self.boxes, self.force)
        drawn = draw(self.folder / OVERLAYS, number, result, image, pictured=shortlist.wants(result))
        files, no_dicom = [f"{OVERLAYS}/{name}" for name in drawn.files], None
        if self.dicom and image is not None and result.status == "ok":
            from pleura.reports.dicom import write_objects

            names, no_dicom = write_objects(self.folder / DICOM, number, source, result, image)
            files += [f"{DICOM}/{name}" for name in names]
        return Entry(drawn, self.model.answerer_of(result).file.checksum, journal.checksums(files), no_dicom)


def _name(source: Source) -> str:
    return str(source) if isinstance(source, str | os.PathLike | Series) else ""


def write_report(scored: Scored, cards: Cards, folder: Path) -> None:
    """The report, tables and overlays. `cards` has the card of each model that answered."""
    overlays = marked_folder(new_folder(folder) / OVERLAYS)
    drawn = (
        draw(overlays, number, result, read(source) if result.status == "ok" else None)
        for number, (source, result) in enumerate(scored, 1)
    )
    for _ in write_predictions(folder, drawn, cards):
        pass


def write_dicom(scored: Scored, folder: Path) -> list[str]:
    """The DICOM objects, in `folder/dicom`. Returns sentences on the scored inputs that got none."""
    from pleura.reports.dicom import list_omissions, write_objects

    objects, omitted = marked_folder(folder / DICOM), []
    sweep(objects)
    for number, (source, result) in enumerate(scored, 1):
        if result.status == "ok":
            _, cause = write_objects(objects, number, next(expand(source)), result, read(source))
            omitted += [(result.path, cause)] if cause else []
    return list_omissions(objects, omitted)
