"""A recipe or a model file with its image chain on, and with it off."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from pleura.inference.model_file import ModelFile
from pleura.preprocessing.settings import PUBLISHED

ON, OFF = "on", "off"
_NETWORKS: dict[str, Any] = {"remove_text": False, "denoise": 0, "clahe": 0}
_LESIONS = {"filter": "none"}


class Chains(NamedTuple):
    settings: dict[str, dict[str, Any]]
    """Those that turn it on, and those that turn it off."""
    own: str
    """Which of the two the recipe or model has."""


def chains_of(settings: dict[str, Any], kind: str) -> Chains:
    """Where there is no chain, on means that of the paper for this kind of model."""
    off = _LESIONS if kind == "lesion" else _NETWORKS
    if (own := {key: settings[key] for key in off}) != off:
        return Chains({ON: own, OFF: off}, ON)
    papers = {"filter": "adaptive-median+wiener", **vars(PUBLISHED)}
    return Chains({ON: {key: papers[key] for key in off}, OFF: off}, OFF)


def file_settings(file: ModelFile) -> dict[str, Any]:
    if file.kind != "lesion":
        return vars(file.preprocessing)
    from pleura.inference.lesion_scorer import METHOD

    return dict(json.loads(file.parts[METHOD]))


def with_chain(file: ModelFile, settings: dict[str, Any]) -> ModelFile:
    if file.kind != "lesion":
        return replace(file, preprocessing=replace(file.preprocessing, **settings))
    from pleura.inference.lesion_scorer import METHOD

    return replace(file, parts=file.parts | {METHOD: json.dumps(file_settings(file) | settings).encode()})
