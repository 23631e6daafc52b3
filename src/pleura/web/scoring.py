"""The models on offer, and the threads that run them."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar

from fastapi import HTTPException

from pleura.engine import workers
from pleura.imaging.image import Image, Volume
from pleura.inference.loading import load, ready
from pleura.inference.model import Boxes, Model
from pleura.inference.model_file import ModelFile, bundled_models
from pleura.inference.results import Result
from pleura.web.faults import log_fault
from pleura.web.uploads import Input

AUTO = "auto"  # the bundled model that fits each input

T = TypeVar("T")


class Scorer:
    def __init__(self, given: Iterable[str] = (), *, full_precision: bool = False) -> None:
        """The first of the given models is the default. The others are loaded when they are first used."""
        self.files = {name: ModelFile.open(name) for name in bundled_models()}
        names = [model if model in (AUTO, *bundled_models()) else self._add(model) for model in given]
        self.default = names[0] if names else AUTO
        self._full_precision = full_precision
        self._models: dict[str, Model] = {}
        self._loading = threading.Lock()
        self._pool = ThreadPoolExecutor(workers())
        self.model(self.default)

    def checked(self, name: str | None) -> str:
        if name not in (None, AUTO, *self.files):
            raise HTTPException(404, f"There is no such model. There are: {', '.join([AUTO, *self.files])}.")
        return name or self.default

    def model(self, name: str) -> Model:
        if name not in self._models:
            with self._loading:
                if name not in self._models:
                    full = self._full_precision
                    self._models[name] = (
                        load(full_precision=full)
                        if name == AUTO
                        else ready(self.files[name], full_precision=full)
                    )
        return self._models[name]

    def examine(
        self, one: Input, model: str, boxes: Boxes = "positive", force: bool = False, *, to_show: bool = False
    ) -> tuple[Result, Image | Volume | None]:
        try:
            result, image = self.model(model).examine(one.source, boxes, force, to_show=to_show)
        except Exception as error:  # the request's other inputs still get their results
            return Result(one.name, "error", model, reason=log_fault(error)), None
        return one.named(result), image

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _add(self, model: str) -> str:
        file = ModelFile.open(model)
        names = (file.name + f"-{number}" * (number > 1) for number in count(1))
        name = next(name for name in names if name not in (AUTO, *self.files))
        self.files[name] = replace(file, name=name)
        return name


def published(result: Result) -> Result:
    """Without the paths of the training images, which are the server's."""
    return replace(result, similar=[case._replace(path=None) for case in result.similar])
