"""`pleura export`: a model as plain ONNX, which says how to feed it."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pleura import __version__
from pleura.errors import PleuraError
from pleura.inference.decisions import Calibration
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile
from pleura.inference.saving import new_file
from pleura.inference.weights import needed_for, unpacked
from pleura.preprocessing.chain import Preprocessing
from pleura.storage import replacing
from pleura.wording import NOTICE

OUTPUTS = ["probabilities", "logits", "maps"]
NOT_ONE_GRAPH = {
    "lesion": "outlines a lesion and measures it between its networks",
    "nodules": "searches a scan with image processing between its networks",
}
_FITS = {
    "pad": "For the image's height and its width, each of length n, the padding is "
    "p = min(round(({side} - n * {side} / longer length) / 2), ({side} - 1) // 2), halves rounding to even. "
    "Resize each to {side} - 2 * p",
    "crop": "Take the centre square: with n the shorter length, n pixels from length // 2 - n // 2 along "
    "each axis. Resize it to {side} x {side}",
    "squash": "Resize the whole image to {side} x {side}",
}


def export(model: Model | str | os.PathLike[str], *, out: str | os.PathLike[str]) -> str:
    """Write a model to the new file `out` as float32 ONNX. Returns the description that it holds."""
    file = model.file if isinstance(model, Model) else ModelFile.open(model)
    fault = NOT_ONE_GRAPH.get(file.kind)
    if fault or file.preprocessing.remove_text:
        fault = (
            fault or "paints over text with a second network (unless trained with --set remove_text=false)"
        )
        raise PleuraError(
            f"{file.name} {fault}, so it cannot be one ONNX graph. `pleura serve` offers it over HTTP."
        )
    path: Path = new_file(out)
    plain = unpacked(file.network)
    _add_probabilities(plain.graph, file.calibration)
    plain.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
    plain.producer_name, plain.producer_version = "pleura", __version__
    plain.doc_string = _description(file)
    helper.set_model_props(plain, {key: json.dumps(value) for key, value in _metadata(file).items()})
    with replacing(path, durable=True) as partial:
        partial.write_bytes(plain.SerializeToString())
    return str(plain.doc_string)


def _add_probabilities(graph: onnx.GraphProto, calibration: Calibration) -> None:
    """They become the first output. What `OUTPUTS` do not need goes."""
    for name in ("slopes", "offsets"):
        values = np.array(getattr(calibration, name), np.float32)
        graph.initializer.append(numpy_helper.from_array(values, f"calibration.{name}"))
    graph.node.extend(
        [
            helper.make_node("Mul", ["logits", "calibration.slopes"], ["calibration.scaled"]),
            helper.make_node("Add", ["calibration.scaled", "calibration.offsets"], ["calibration.logits"]),
            helper.make_node(
                "Softmax" if calibration.exclusive else "Sigmoid", ["calibration.logits"], OUTPUTS[:1]
            ),
        ]
    )
    first = helper.make_tensor_value_info(OUTPUTS[0], TensorProto.FLOAT, [1, len(calibration.slopes)])
    nodes = needed_for(graph, OUTPUTS)
    used = {name for node in nodes for name in node.input}
    fields: dict[str, list[Any]] = {
        "output": [first, *(output for output in graph.output if output.name in OUTPUTS)],
        "node": nodes,
        "initializer": [tensor for tensor in graph.initializer if tensor.name in used],
    }
    for name, kept in fields.items():
        graph.ClearField(name)
        getattr(graph, name).extend(kept)


def _metadata(file: ModelFile) -> dict[str, Any]:
    calibration, keys = file.calibration, ("size", "margin", "fit", "stretch", "denoise", "clahe")
    return {
        "name": file.name,
        "classes": file.classes,
        "exclusive": calibration.exclusive,
        "thresholds": calibration.thresholds,
        "reliable": calibration.reliable,
        **{key: getattr(file.preprocessing, key) for key in keys},
        "credit": file.card["credit"],
        "limits": [*file.card["limits"], NOTICE],
    }


def _description(file: ModelFile) -> str:
    calibration, size = file.calibration, file.preprocessing.size
    call = (
        "The class with the largest ratio of probability to threshold is positive, and no other."
        if calibration.exclusive
        else "A class is positive where its probability is at least its threshold."
    )
    rows = zip(file.classes, calibration.thresholds, calibration.reliable, strict=True)
    lines = [
        f"{file.name}. {NOTICE}",
        f"Input `images`: float32 (1, 1, {size}, {size}), whole grey values from 0 to 255.",
        *(f"{number}. {step}" for number, step in enumerate(_steps(file.preprocessing), 1)),
        "Outputs: `probabilities` (1, classes), as `pleura predict` gives them; `logits`, before "
        "calibration; `maps` (1, classes, rows, columns), which cover the input evenly, higher "
        "meaning more evidence.",
        f"{call} One that is not assessed is never positive. Classes in order, with their thresholds:",
        *(
            f"  {name}: {threshold:.4g}{'' if assessed else ', not assessed'}"
            for name, threshold, assessed in rows
        ),
        "The input guard is not included: this graph scores any picture, whichever way up.",
    ]
    return "\n".join(lines)


def _steps(chain: Preprocessing) -> list[str]:
    steps = {
        "Read the image as grey, upright, with bones white and square pixels. `pleura.read(path).pixels` "
        "gives the grey values of DICOM and 16-bit files.": True,
        f"{_FITS[chain.fit].format(side=chain.side)}, with OpenCV's INTER_AREA if the width shrinks and "
        "INTER_CUBIC otherwise, keeping the integer type.": True,
        "Stretch the values linearly, the darkest to 0 and the brightest to 255, and round.": chain.stretch,
        "Divide 16-bit values by 257, and round. Do not stretch them.": not chain.stretch,
        f"Denoise it: `pleura.preprocessing.denoising.denoise(image, {chain.denoise})`.": chain.denoise,
        f"Apply CLAHE: `pleura.preprocessing.contrast.equalise(image, {chain.clahe})`.": chain.clahe,
        "Add each padding p on both sides, in black.": chain.fit == "pad",
        f"Cut {chain.margin} pixels from each side.": chain.margin,
    }
    return [step for step, applies in steps.items() if applies]
