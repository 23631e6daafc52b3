"""A chain from settings that may be text."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from pleura.errors import PleuraError
from pleura.preprocessing.chain import Colours, Preprocessing

PUBLISHED = Preprocessing(remove_text=True, denoise=0.1, clahe=3, colours="green-fire-blue")
"""DeepChestGNN's."""

_RANGES = {
    "size": (int, 32, 4096),
    "margin": (int, 0, 256),
    "denoise": (float, 0, 10),
    "clahe": (float, 0, 256),
}
_CHOICES: dict[str, dict[str, Any]] = {
    "remove_text": {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False},
    "colours": {name: name for name in get_args(Colours)},
}


def configured(chain: Preprocessing, settings: Mapping[str, Any]) -> Preprocessing:
    known = sorted(_RANGES | _CHOICES)
    if unknown := [key for key in settings if key not in known]:
        raise PleuraError(f"The chain has no setting {unknown[0]!r}. It has: {', '.join(known)}")
    return replace(chain, **{key: _parsed(key, str(value).lower()) for key, value in settings.items()})


def _parsed(key: str, text: str) -> Any:
    if choices := _CHOICES.get(key):
        if text in choices:
            return choices[text]
        raise PleuraError(f"Wrong setting. {key}={text}: choose from {', '.join(choices)}")
    kind, least, most = _RANGES[key]
    with suppress(ValueError):
        if least <= kind(text) <= most:
            return kind(text)
    number = "a whole number" if kind is int else "a number"
    raise PleuraError(f"Wrong setting. {key}={text}: give {number} from {least} to {most}")
