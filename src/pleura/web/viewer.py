"""The routes behind the viewer. They are no stable API, and no name travels in their addresses."""

import asyncio
import sqlite3
import tempfile
from collections import defaultdict
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from starlette.types import Receive, Scope, Send

from pleura.classes import is_negative
from pleura.imaging.image import UnreadableError
from pleura.imaging.reader import read
from pleura.inference.results import Finding, Result
from pleura.web import views
from pleura.web.downloads import WRITERS, Snapshot
from pleura.web.pictures import Film, Films, heat_png, legend_png, thumbnail
from pleura.web.receiving import Receiver
from pleura.web.reviews import Review, Reviews
from pleura.web.scoring import Scorer
from pleura.web.scratch import remove
from pleura.web.worklist import Case, Worklist
from pleura.wording import shortcut_warning

Index = Annotated[int, Query(ge=0)]


def worklist_routes(worklist: Worklist, scorer: Scorer, receiver: Receiver, reviews: Reviews) -> APIRouter:
    routes = APIRouter(prefix="/api/viewer", include_in_schema=False)

    @routes.get("/cases")
    async def changes(epoch: str = "", since: int = 0) -> Response:
        since = since if epoch == worklist.epoch else 0
        changed = (case for case in worklist.cases.values() if case.changed > since)
        state = {"epoch": worklist.epoch, "version": worklist.version, "model": worklist.model}
        cases = [views.summary(case, reviews.of(case.image)) for case in changed]
        return JSONResponse(state | {"saved": reviews.images(), "cases": cases})

    @routes.post("/cases")
    async def add(request: Request, sample: bool = False) -> dict[str, Any]:
        upload = await receiver.receive(request)
        cases = await worklist.add(upload, sample=sample)
        used = sum(len(case.input.files) for case in cases)
        return {"ids": [case.id for case in cases], "passedOver": len(upload.files) - used}

    @routes.delete("/cases")
    async def clear() -> None:
        await worklist.remove(list(worklist.cases))

    @routes.put("/model")
    async def choose(name: str) -> None:
        worklist.choose(scorer.checked(name))

    @routes.get("/cases/{key}")
    async def detail(key: str) -> dict[str, Any]:
        result = (case := worklist[key]).result
        warning = shortcut_warning(scorer.files[result.model].card) if result and result.findings else None
        return views.detail(case, reviews.of(case.image)) | {"warning": warning}

    @routes.delete("/cases/{key}")
    async def drop(key: str) -> None:
        await worklist.remove([worklist[key].id])

    @routes.post("/cases/{key}/force")
    async def force(key: str) -> None:
        worklist[key].force = True
        worklist.score(worklist[key])

    @routes.put("/cases/{key}/review")
    async def review(key: str, finding: str, present: bool | None = None, shown: int | None = None) -> None:
        """Without `present`, the review is withdrawn. `shown` is the slice on which the finding was seen."""
        case = worklist[key]
        try:
            if present is None:
                reviews.withdraw(case.image, finding)
            else:
                reviews.save(_review(case, finding, present, shown))
        except sqlite3.Error as error:
            raise HTTPException(507, f"The file of reviews cannot be written: {error}.") from None
        for twin in worklist.cases.values():
            if twin.image == case.image:
                worklist.touch(twin)

    def _review(case: Case, finding: str, present: bool, shown: int | None) -> Review:
        index, slices = _finding(case, finding).slice, _result(case).slices
        if slices and present and shown in range(slices):
            index = shown
        elif slices and not present:
            if is_negative(finding):
                index = None  # a scan that is not normal may still have normal slices
            elif index is None:
                index = slices // 2  # what a scan lacks, each of its slices lacks
        model = scorer.files[_result(case).model]
        rivals = [name for name in model.classes if name != finding and model.calibration.exclusive]
        patient = reviews.pseudonym(
            case.patient or (case.image if slices else "")
        )  # a scan is of one patient
        said = finding, present, rivals, model.name
        return Review(case.image, case.input.name, patient, *said, case.users_file(index), index)

    return routes


def picture_routes(worklist: Worklist) -> APIRouter:
    routes = APIRouter(prefix="/api/viewer", include_in_schema=False)
    films = Films()

    def film_of(key: str) -> Film:
        try:
            return films[worklist[key].input.source]
        except UnreadableError:
            raise HTTPException(404, "This case has no image.") from None

    @routes.get("/cases/{key}/film")
    def film(key: str) -> dict[str, Any]:
        return film_of(key).about()

    @routes.get("/cases/{key}/pixels")
    def pixels(key: str, index: Index = 0) -> Response:
        if index >= len((found := film_of(key)).values):
            raise HTTPException(404, "There is no such slice.")
        return Response(found.pixels(index), media_type="application/octet-stream")

    @routes.get("/cases/{key}/heat")
    def heat(key: str, finding: str) -> Response:
        return Response(heat_png(_finding(worklist[key], finding).heatmap), media_type="image/png")

    @routes.get("/cases/{key}/similar")
    def similar(key: str, index: Index) -> str:
        """The path is the model's, never the client's."""
        try:
            return thumbnail(read(_result(worklist[key]).similar[index].path or ""), 192)
        except (IndexError, UnreadableError):
            raise HTTPException(404, "This training image is not at hand.") from None

    @routes.get("/legend")
    def legend() -> Response:
        return Response(legend_png(), media_type="image/png")

    @routes.get("/sample")
    def sample() -> Response:
        return FileResponse(
            str(files("data_store") / "data" / "RG1_UNCR.dcm"), media_type="application/dicom"
        )

    return routes


def download_routes(worklist: Worklist, scorer: Scorer, reviews: Reviews, scratch: Path) -> APIRouter:
    routes = APIRouter(prefix="/api/viewer", include_in_schema=False)
    one_at_a_time = asyncio.Lock()

    def snapshot() -> Snapshot:
        saved = defaultdict(list)
        for review in reviews.all():
            saved[review.image].append(review)
        cases = [replace(case) for case in worklist.cases.values()]
        models = {case.result.model for case in cases if case.result and case.result.findings}
        return Snapshot(cases, {name: scorer.files[name].card for name in models}, dict(saved))

    @routes.get("/downloads/{name}")
    async def download(name: str) -> Response:
        if name not in WRITERS:
            raise HTTPException(404, "There is no such download.")
        file = Path(tempfile.mkdtemp(dir=scratch), name)
        try:
            async with one_at_a_time:
                notes = await asyncio.to_thread(WRITERS[name], snapshot(), file)
        except BaseException:
            remove(file.parent)
            raise
        return _SentOnce(file, filename=name, headers={"Pleura-Notes": quote(" ".join(notes or ()))})

    return routes


class _SentOnce(FileResponse):
    """Its folder goes afterwards, also if the client has gone."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await asyncio.to_thread(remove, Path(self.path).parent)


def _result(case: Case) -> Result:
    if not case.result:
        raise HTTPException(409, "This case is being scored again.")
    return case.result


def _finding(case: Case, name: str) -> Finding:
    if name not in _result(case):
        raise HTTPException(409, "This case's result has no such finding. The model may have been changed.")
    return _result(case)[name]
