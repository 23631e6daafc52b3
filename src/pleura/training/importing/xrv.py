"""torchxrayvision's DenseNet and ResNet, through its own package."""

import copy
import math
import sys
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import torch
from torch import nn

from pleura.errors import PleuraError
from pleura.inference.model_file import DEFAULT_MODEL
from pleura.networks.foreign import torchvision_halves
from pleura.preprocessing.chain import Preprocessing
from pleura.training.importing.source import Source

MEAN, STD = 0.5, 1 / 2048  # its inputs run from -1024 to 1024


def xrv_source(given: str | nn.Module) -> Source:
    """By the name of its weights, or from one of its models."""
    models = _models()
    original: Any = _named(given, models) if isinstance(given, str) else copy.deepcopy(given).cpu().eval()
    if not isinstance(original, models.DenseNet | models.ResNet):
        raise PleuraError(
            f"A {type(original).__name__} is not torchxrayvision's DenseNet or ResNet. Save a timm or "
            "torchvision classifier with safetensors, and import that file."
        )
    is_dense = isinstance(original, models.DenseNet)
    network = copy.deepcopy(original if is_dense else original.model)
    last = network.classifier if is_dense else network.fc
    if len(original.targets) != last.out_features:
        raise PleuraError(f"The model has {last.out_features} outputs, but {len(original.targets)} `targets`")

    # Outputs without a name or an operating point were never trained: the package gives 0.5 for them.
    points = getattr(original, "op_threshs", None)
    thresholds = [0.5] * last.out_features if points is None else points.tolist()
    kept = [at for at, name in enumerate(original.targets) if name and not math.isnan(thresholds[at])]
    last.weight, last.bias = nn.Parameter(last.weight[kept]), nn.Parameter(last.bias[kept])

    def logits(images: torch.Tensor) -> torch.Tensor:
        with redirect_stdout(sys.stderr):
            every = original.classifier(original.features2(images)) if is_dense else original.model(images)
        return every[:, kept]  # type: ignore[no-any-return]

    described = models.model_urls.get(original.weights, {}).get("description", "")
    return Source(
        title=f"torchxrayvision's {original.weights or 'DenseNet'}",
        library="torchxrayvision",
        halves=torchvision_halves(network),
        logits=logits,
        classes=[original.targets[at] for at in kept],
        exclusive=False,
        thresholds=[thresholds[at] for at in kept],
        preprocessing=Preprocessing(getattr(original, "input_resolution", 224), fit="crop", stretch=False),
        mean=[MEAN],
        std=[STD],
        guard=DEFAULT_MODEL,
        credit=f"The weights are TorchXRayVision's. {described}".strip() if original.weights else "",
        limits=[
            "Its probabilities are the network's sigmoids. torchxrayvision rescales them, so that each "
            "threshold shows as 0.5; the calls are the same."
        ]
        * (points is not None),
    )


def _models() -> Any:
    try:
        with warnings.catch_warnings():  # importing it would silence every warning for good
            return import_module("torchxrayvision").models
    except ModuleNotFoundError as error:
        raise PleuraError(
            f'Its models need {error.name}. In a checkout of Pleura, run: pip install ".[xrv]"'
        ) from error


def _named(name: str, models: Any) -> Any:
    known = [name for name in models.model_urls if name.startswith(("densenet", "resnet"))]
    if name not in known:
        raise PleuraError(
            f"{name} is neither a .safetensors file nor a torchxrayvision model: {', '.join(known)}"
        )
    try:
        with redirect_stdout(sys.stderr):  # it prints its download's progress
            return models.get_model(name)
    except Exception as error:  # those of the download and of unpickling
        raise PleuraError(f"torchxrayvision could not load {name}: {error}") from error
