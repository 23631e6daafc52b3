"""`pleura import`: someone else's classifier as a model file."""

import os
from collections.abc import Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pleura.classes import class_key
from pleura.engine import Engine
from pleura.errors import PleuraError
from pleura.inference.decisions import Calibration
from pleura.inference.guard import GuardRules
from pleura.inference.loading import ready
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile
from pleura.inference.saving import UNCALIBRATED, new_file
from pleura.networks.foreign import Adopted
from pleura.progress import say
from pleura.training.convnext import without_permutes
from pleura.training.export import export
from pleura.training.importing.files import file_source
from pleura.training.importing.source import Source
from pleura.training.importing.xrv import xrv_source
from pleura.training.probing import probe, same_logits
from pleura.wording import count

_FITS = {"crop": "the centre square", "squash": "the whole image, squashed", "pad": "the whole image, padded"}


def import_model(
    source: str | os.PathLike[str] | torch.nn.Module,
    *,
    out: str | os.PathLike[str],
    arch: str | None = None,
    classes: Sequence[str] | None = None,
    labels: str | None = None,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    fit: str | None = None,
    margin: int | None = None,
    guard: str | os.PathLike[str] | None = None,
    credit: str = "",
) -> Model:
    """Write a classifier to the new model file `out`. docs/exchange.md explains each option.

    `source` is a torchxrayvision model or its name, or a safetensors file, which the options up to `margin`
    describe. `guard` is the model whose input guard it borrows, or "none".
    """
    path = new_file(out)
    options: dict[str, Any] = {"arch": arch, "classes": classes, "labels": labels, "size": size}
    options |= {"mean": mean, "std": std, "fit": fit, "margin": margin}
    if not isinstance(source, torch.nn.Module) and (Path(source).suffix or Path(source).exists()):
        weights = Path(source, "model.safetensors") if Path(source).is_dir() else Path(source)
        found = file_source(weights, **options)
    elif given := [name for name, value in options.items() if value is not None]:
        raise PleuraError(f"--{given[0]} is for a .safetensors file; a torchxrayvision model has its own")
    else:
        found = xrv_source(source if isinstance(source, torch.nn.Module) else os.fspath(source))
    if not found.exclusive < len({*map(class_key, found.classes)} - {""}) == len(found.classes):
        raise PleuraError("Each class needs a name of its own, and --labels one needs two classes or more")
    lender = None if (guard or found.guard) == "none" else ModelFile.open(guard or found.guard)

    say(f"Importing {found.title}: {count(len(found.classes), 'output')}; {_input(found)}")
    network, graph = _converted(found)
    each = len(found.classes)
    file = ModelFile(
        name=path.stem,
        classes=found.classes,
        preprocessing=found.preprocessing,
        calibration=Calibration(found.exclusive, [1.0] * each, [0.0] * each, found.thresholds, [True] * each),
        guard_rules=lender.guard_rules if lender else GuardRules(0, False, []),
        precisions=[],
        card=_card(found, network, lender, credit),
        network=graph,
        guard=lender.guard if lender else b"",
        seen=b"",
        path=path,
    )
    file.save(path)
    return ready(file)


def _converted(source: Source) -> tuple[Adopted, bytes]:
    size = source.preprocessing.size
    images = probe(size)
    try:
        without_permutes(source.halves.model)
        network = Adopted(source.halves, size, source.mean, source.std)
        with torch.no_grad():
            theirs = source.logits((images - network.mean) / network.deviation).numpy()
        graph = export(network, (1, 1, size, size), ["logits", "maps"], halve=False)
    except Exception as error:  # of a layer, or of the exporter
        cause = str(error).strip().partition("\n")[0]
        raise PleuraError(f"Pleura cannot convert {source.title} at {size} px: {cause}") from error
    if not np.isfinite(theirs).all():
        raise PleuraError("These weights give logits that are no numbers, so no model was written")
    engine = Engine(graph)
    if not same_logits(np.concatenate([engine(image[None].numpy())[0] for image in images]), theirs):
        raise PleuraError(f"Converted, {source.title} gives other logits, so no model was written")
    return network, graph


def _input(source: Source) -> str:
    preprocessing = source.preprocessing
    trimmed = f", less {preprocessing.margin} px on each side" if preprocessing.margin else ""
    mean, std = (" ".join(f"{value:.4g}" for value in values) for values in (source.mean, source.std))
    return f"{_FITS[preprocessing.fit]}, at {preprocessing.side} px{trimmed}; mean {mean}, std {std}"


def _card(source: Source, network: Adopted, lender: ModelFile | None, credit: str) -> dict[str, Any]:
    preprocessing = source.preprocessing
    cropped = preprocessing.fit == "crop" or preprocessing.margin
    limits = [
        "The patients that it learned from are unknown, so `evaluate` cannot leave them out. On a public "
        "data set that it was trained on, its figures flatter it.",
        UNCALIBRATED,
        "It knows only its own classes. A negative result does not mean that the image is normal.",
        f"It sees {'only the middle of an image' if cropped else 'images'}, at {preprocessing.size} px. Heat "
        "maps and boxes are coarse: they show what moved the score, which may be a tube or a marker.",
        *["It is a transformer, whose patches all hear of each other, so its maps are only a hint."]
        * network.in_patches,
        f"Its input guard is that of {lender.name}."
        if lender and lender.guard
        else "It has no input guard, so it scores any picture, whichever way up.",
        *source.limits,
    ]
    return {
        "created": date.today().isoformat(),
        "versions": {
            package: version(package) for package in ("pleura", "torch", "openvino", source.library)
        },
        "recipe": "import",
        "settings": {"size": preprocessing.size, "fit": preprocessing.fit, "margin": preprocessing.margin}
        | {"mean": source.mean, "std": source.std},
        "data": source.title,
        "credit": credit or source.credit,
        "unknown_patients": True,
        "uncalibrated": source.classes,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "split": {},
        "shortcuts": [],
        "limits": limits,
    }
