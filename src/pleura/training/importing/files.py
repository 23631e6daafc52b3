"""A timm or torchvision classifier in a safetensors file."""

import copy
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torchvision
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from pleura.errors import PleuraError
from pleura.networks.foreign import timm_halves, torchvision_halves
from pleura.preprocessing.chain import Preprocessing
from pleura.progress import say
from pleura.training.importing.source import Source

FITS = ("crop", "squash", "pad")
USUAL = {"input_size": (3, 224, 224), "mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}


def file_source(
    path: Path,
    *,
    arch: str | None = None,
    classes: Sequence[str] | None = None,
    labels: str | None = None,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    fit: Any = None,
    margin: int | None = None,
) -> Source:
    """What is not given comes from timm's config.json beside the file, or else from the architecture."""
    state, config = _state(path), _config(path, arch)
    arch, classes = arch or config.get("architecture"), classes or config.get("label_names")
    needs = {"--arch NAME": arch, "--classes A,B": classes, "--labels one or many": labels in ("one", "many")}
    if missing := [option for option, value in needs.items() if not value]:
        raise PleuraError(f"Weights alone do not say how to run them. Add {', and '.join(missing)}.")
    assert arch
    assert classes
    library, _, arch = arch.rpartition("/")
    library = library or "timm"
    usual = USUAL | _usual(library, arch) | config.get("pretrained_cfg", {})

    saved = config.get("pretrained_cfg", {})
    size = usual["input_size"][-1] if size is None else size
    fit = fit or ("squash" if saved.get("crop_mode") == "squash" else "crop")
    if margin is None:
        margin = max(round(size * (1 / saved.get("crop_pct", 1) - 1) / 2), 0)
    if fit not in FITS or not (32 <= size <= 1024 and 0 <= margin <= 128):
        raise PleuraError(
            f"fit is one of {', '.join(FITS)}; size is from 32 to 1024, and margin from 0 to 128"
        )

    model = _built(library, arch, len(classes), size, usual, config)
    channels = _load(model, state, f"{path.name} does not fit {library}'s {arch} with {len(classes)} classes")
    mean, std = (_by_channel(one, channels) for one in (mean or usual["mean"], std or usual["std"]))
    if min(std) <= 0 or not all(map(math.isfinite, mean + std)):
        raise PleuraError("mean must be finite, and std above 0")
    return Source(
        title=f"a {library} {arch}",
        library=library,
        halves=(timm_halves if library == "timm" else torchvision_halves)(copy.deepcopy(model)),
        logits=model,
        classes=list(classes),
        exclusive=labels == "one",
        thresholds=[1 / len(classes) if labels == "one" else 0.5] * len(classes),
        preprocessing=Preprocessing(size, margin, fit=fit, stretch=False),
        mean=mean,
        std=std,
    )


def _state(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise PleuraError(f"There is no file {path}. Weights from a hub must be downloaded first.")
    if path.suffix != ".safetensors":
        raise PleuraError(
            f"{path} is not a .safetensors file, and other formats can run code as they load. "
            "safetensors.torch.save_model(model, path) writes one."
        )
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise PleuraError(f"{path} cannot be read: {error}") from error


def _config(path: Path, arch: str | None) -> dict[str, Any]:
    """Empty unless it is timm's, and of this architecture."""
    file = path.with_name("config.json")
    try:
        config = json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise PleuraError(f"{file} is no JSON: {error}") from error
    if not (isinstance(config, dict) and "architecture" in config and "pretrained_cfg" in config):
        return {}
    return (
        config if not arch or arch.removeprefix("timm/").partition(".")[0] == config["architecture"] else {}
    )


def _usual(library: str, arch: str) -> dict[str, Any]:
    if library == "timm" and timm.is_model(arch):
        try:
            config = timm.get_pretrained_cfg(arch)
        except RuntimeError as error:  # an unknown tag
            raise PleuraError(str(error)) from error
        return config.to_dict() if config else {}
    if library == "torchvision" and arch in torchvision.models.list_models(torchvision.models):
        return {}
    raise PleuraError(
        f"{library} has no classifier {arch!r}. Give one of timm.list_models(), or torchvision/NAME."
    )


def _built(
    library: str, arch: str, classes: int, size: int, usual: dict[str, Any], config: dict[str, Any]
) -> nn.Module:
    model: nn.Module
    try:
        if library == "timm":
            arguments = {key: config[key] for key in ("global_pool",) if key in config}
            arguments |= config.get("model_args", {})
            if usual.get("fixed_input_size") or "img_size" in arguments:
                arguments["img_size"] = size
            # Whatever a config says, timm must fetch and open no other weights.
            arguments |= {"num_classes": classes, "pretrained": False, "checkpoint_path": None}
            model = timm.create_model(arch, **arguments)
        else:
            arguments = {"image_size": size} if arch.startswith("vit") else {}
            model = torchvision.models.get_model(arch, weights=None, num_classes=classes, **arguments)
    except (AssertionError, TypeError, ValueError) as error:
        raise PleuraError(f"{library}'s {arch} cannot be built for {size} px: {error}") from error
    return model.eval()


def _load(model: nn.Module, state: dict[str, Tensor], fault: str) -> int:
    """Every tensor must have its place. Returns the number of input channels, which the file decides."""
    state = _renamed(state, list(model.state_dict()))
    name, first = next((name, one) for name, one in model.named_modules() if isinstance(one, nn.Conv2d))
    if (kernel := state.get(f"{name}.weight")) is not None and kernel.shape[1:2] == (1,):
        first.weight, first.in_channels = nn.Parameter(first.weight[:, :1].clone()), 1
    for name, own in model.state_dict().items():
        if name in state and state[name].shape != own.shape:
            single = state[name].shape == (1, *own.shape[1:])
            hint = ". For a single output, name the one class that it scores, with --labels many" * single
            raise PleuraError(f"{fault}: {name} is {list(state[name].shape)}, not {list(own.shape)}{hint}")
    missing, spare = model.load_state_dict(state, strict=False)
    if missing or spare:
        wrong = [f"it lacks {name}" for name in missing[:1]]
        wrong += [f"there is no place for {name}" for name in spare[:1]]
        raise PleuraError(f"{fault}: {', and '.join(wrong)}")
    return first.in_channels


def _renamed(state: dict[str, Tensor], wanted: list[str]) -> dict[str, Tensor]:
    """Without the prefix of a wrapper such as Lightning, or a Sequential around the class layer."""
    prefixes = [name.removesuffix(wanted[0]) for name in state if f".{name}".endswith(f".{wanted[0]}")]
    prefix = min(prefixes, key=len, default="")  # the longer ones are of inner layers with the same name
    state = {name.removeprefix(prefix): values for name, values in state.items()}
    layer = wanted[-1].rpartition(".")[0]
    pattern = rf"({re.escape(layer)}\.\d+)\..+"
    inner = {found[1] for name in state if (found := re.fullmatch(pattern, name))}
    if len(inner) != 1 or wanted[-1] in state:
        return state
    [own] = inner
    say(f"Taking {own} as the class layer, and its neighbours as dropout or a final sigmoid or softmax")
    return {
        layer + name.removeprefix(own) if name.startswith(f"{own}.") else name: state[name] for name in state
    }


def _by_channel(values: Sequence[float], channels: int) -> list[float]:
    if len(values) not in (1, 3):
        raise PleuraError("mean and std are one number each, or three")
    return list(values) if len(values) == channels else [sum(values) / len(values)] * channels
