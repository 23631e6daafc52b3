"""The HTTP API. See docs/api.md."""

import asyncio
import json
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from pleura import __version__
from pleura.engine import workers
from pleura.inference.model import Boxes
from pleura.inference.model_file import DEFAULT_MODEL, VOLUME_MODEL, bundled_models
from pleura.web import schema
from pleura.web.limits import Limits
from pleura.web.receiving import Receiver
from pleura.web.scoring import AUTO, Scorer, published
from pleura.web.uploads import Input
from pleura.wording import shortcut_warning

NO_MODEL = (404, "There is no such model.")
WRONG_VALUE = (422, "A parameter has a value that it cannot take.")


def api_routes(scorer: Scorer, receiver: Receiver, limits: Limits) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["Pleura"])

    @routes.post(
        "/predict",
        response_model=list[schema.Result],
        responses=schema.refusals(
            (400, "The body is no multipart form of files."),
            NO_MODEL,
            (413, "Too many bytes or files."),
            WRONG_VALUE,
            (503, "The server is busy."),
        ),
        openapi_extra=schema.FILES,
    )
    async def predict(
        request: Request,
        model: Annotated[str | None, Query(description="A name from /api/models.")] = None,
        boxes: Annotated[
            Boxes, Query(description="The findings that get boxes and a heat map.")
        ] = "positive",
        force: Annotated[
            bool, Query(description="Score images as they are, whatever the guard says.")
        ] = False,
    ) -> Response:
        """One result for each image or CT series, in the order of the upload. Nothing is kept."""
        name = scorer.checked(model)
        answers: dict[int, str] = {}

        def answer(one: Input) -> str:
            return json.dumps(published(scorer.examine(one, name, boxes, force)[0]).to_dict())

        async def work() -> None:
            for place, one in waiting:
                if place and await request.is_disconnected():
                    break
                answers[place] = await scorer.run(answer, one)

        upload = await receiver.receive(request)
        try:
            inputs = await scorer.run(upload.inputs)
            waiting = enumerate(inputs)
            # A few at a time, so that a large request takes turns with the others.
            await asyncio.gather(*(work() for _ in inputs[: workers()]))
        finally:
            await receiver.discard(upload)
        return Response(
            f"[{', '.join(map(answers.__getitem__, sorted(answers)))}]", media_type="application/json"
        )

    @routes.get("/models", response_model=list[schema.Model])
    async def models() -> list[dict[str, Any]]:
        """The bundled models and those given at the start. `auto` picks a bundled one for each input."""
        listed = map(described, [AUTO, *scorer.files])
        bundled = bundled_models()
        return [
            one | {"default": one["name"] == scorer.default, "bundled": one["name"] in bundled}
            for one in listed
        ]

    @routes.get("/models/{name}", responses=schema.refusals(NO_MODEL, WRONG_VALUE))
    async def card(name: str) -> dict[str, Any]:
        """A model's card: what it was made from, how well it does, and its limits. `auto` names its picks."""
        if scorer.checked(name) == AUTO:
            return described(name) | {"picks": {"images": DEFAULT_MODEL, "volumes": VOLUME_MODEL}}
        card = scorer.files[name].card
        return described(name) | card | {"warning": shortcut_warning(card)}

    @routes.get("/health", response_model=schema.Health)
    async def health() -> dict[str, Any]:
        """Answers under overload too."""
        return {"status": "ok", "version": __version__, "limits": asdict(limits)}

    def described(name: str) -> dict[str, Any]:
        if name == AUTO:
            return {"name": AUTO, "classes": [], "not_assessed": []}
        file = scorer.files[name]
        return {
            "name": name,
            "classes": file.classes,
            "not_assessed": file.calibration.not_assessed(file.classes),
        }

    return routes
