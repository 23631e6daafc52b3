"""What a model file must hold besides a true checksum, which anyone can compute. Faults raise ValueError."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import astuple, is_dataclass
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin, get_type_hints

from pleura.inference.guard import JUNK, SCANNERS, THUMBNAIL_SIDE

if TYPE_CHECKING:
    from pleura.inference.model_file import ModelFile

LARGEST_SIDE = 8192
NEEDED_PARTS = {
    "graph": ("cases.json",),
    "lesion": ("cases.json", "lesions.json"),
    "nodules": ("lesion-network.onnx", "lesions.json"),
}
# What a prediction's report reads. A key that ends in "?" may be absent, and "*" stands for every key.
_FIGURE = {"value": float | None}
_CLASS = {"reliable": bool, "positives": int} | dict.fromkeys(
    ("sensitivity", "specificity", "precision"), _FIGURE
)
CARD = {
    **dict.fromkeys(("recipe", "created", "data", "credit"), str),
    "limits": [str],
    "shortcuts": [{"cue": str, "above_chance": bool, "auroc": float}],
    "split": {"*": {"images": int}},
    "test?": {"images": int, "classes": {"*": _CLASS}},
}
# The key that names a tensor's file. However its length, 8, is encoded, it ends in one of these bytes.
_EXTERNAL_DATA = re.compile(rb"location(?<=[\x00\x08]location)")
_GRAPH, _INPUT, _OUTPUT = 7, 11, 12  # field numbers in onnx.proto
_TO_AXES = (2, 1, 2)  # type, tensor_type, shape


def check(file: "ModelFile") -> None:
    _check_types("model", file, type(file))
    _check_types("card", file.card, CARD)
    json.dumps(file.card, allow_nan=False)
    classes, calibration, preprocessing = file.classes, file.calibration, file.preprocessing
    lengths = {len(column) for column in astuple(calibration) if isinstance(column, list)}
    demands = {
        "its classes are too few, or repeat": calibration.exclusive < len(set(classes)) == len(classes),
        "its calibration is for another number of classes": lengths == {len(classes)},
        "a threshold is no probability": all(0 < threshold <= 1 for threshold in calibration.thresholds),
        "its input size is impossible": 0 < preprocessing.size <= preprocessing.side <= LARGEST_SIDE,
        "a preprocessing strength is negative": min(preprocessing.denoise, preprocessing.clahe) >= 0,
        "its guard names an unknown modality": {*file.guard_rules.modalities} <= SCANNERS.keys(),
        "its record of patients is cut": len(file.seen) % 8 == 0,
        "its record's salt is no digest": re.fullmatch("([0-9a-f]{64})?", file.seen_salt),
        "a part is missing": all(name in file.parts for name in NEEDED_PARTS.get(file.kind, ())),
    }
    for fault, met in demands.items():
        if not met:
            raise ValueError(fault)

    takes, gives = check_graph("network.onnx", file.network)
    if file.kind in ("network", "graph") and not _fits(takes, preprocessing.size, preprocessing.size):
        raise ValueError("its network takes images of another size")
    if file.kind != "nodules" and not _fits(gives, len(classes)):
        raise ValueError("its network is for another number of classes")
    if file.guard:
        takes, gives = check_graph("guard.onnx", file.guard)
        if not (_fits(takes, THUMBNAIL_SIDE, THUMBNAIL_SIDE) and _fits(gives, JUNK + 1)):
            raise ValueError("guard.onnx is no guard's network")
    for name, part in file.parts.items():
        if name.endswith(".onnx"):
            check_graph(name, part)
        elif name.endswith(".json"):
            json.loads(part)


def check_graph(name: str, graph: bytes) -> tuple[list[int], list[int]]:
    """It must be ONNX that names no other file. Returns the shapes of its first input and output."""
    if _EXTERNAL_DATA.search(graph):  # the engine would read it, from the working directory
        raise ValueError(f"{name} refers to data in another file")
    try:
        [body] = _fields(memoryview(graph), _GRAPH)
        return _shape(next(_fields(body, _INPUT))), _shape(next(_fields(body, _OUTPUT)))
    except (IndexError, KeyError, StopIteration, TypeError, ValueError):
        raise ValueError(f"{name} is no ONNX graph") from None


def _fits(shape: list[int], *last_axes: int) -> bool:
    return all(length in (0, wanted) for length, wanted in zip(shape[::-1], last_axes, strict=False))


def _shape(value: memoryview) -> list[int]:
    """0 where a length is left open."""
    for number in _TO_AXES:
        value = next(_fields(value, number), value[:0])
    return [next(_fields(axis, 1), 0) for axis in _fields(value, 1)]


def _fields(message: memoryview, number: int) -> Iterator[Any]:
    """The values of a protobuf message's field. The base install has no library for it."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        length, at = _varint(message, at) if tag & 7 in (0, 2) else ({1: 8, 5: 4}[tag & 7], at)
        value, at = (message[at : at + length], at + length) if tag & 7 else (length, at)
        if at > len(message):
            raise ValueError
        if tag >> 3 == number:
            yield value


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError


def _check_types(name: str, value: Any, form: Any) -> None:
    """`form` is a type, or a list or dictionary of forms."""
    if isinstance(form, type) and is_dataclass(form):
        for key, hint in get_type_hints(form).items():
            _check_types(f"{name}.{key}", getattr(value, key), hint)
    elif not _is(value, type(form) if isinstance(form, list | dict) else form):
        raise ValueError(f"{name} cannot be {value!r:.40}")
    elif isinstance(form, list):
        for item in value:
            _check_types(name, item, form[0])
    elif isinstance(form, dict):
        for key, inner in form.items():
            for each in value if key == "*" else [key.removesuffix("?")]:
                if each in value or not key.endswith("?"):
                    _check_types(f"{name}.{each}", value.get(each), inner)


def _is(value: Any, hint: Any) -> bool:
    origin, options = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return value in options
    if origin in (Union, UnionType):
        return any(_is(value, option) for option in options)
    if hint in (int, float):
        return type(value) in (int, hint) and math.isfinite(value)
    return isinstance(value, origin) and (
        origin is not list or all(_is(v, o) for o in options for v in value)
    )
