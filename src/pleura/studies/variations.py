"""The values that an ablation tries, checked before anything is trained."""

from collections.abc import Iterable, Mapping
from typing import Any

from pleura.errors import PleuraError
from pleura.studies.plans import Plan

Changes = dict[str, Any]
FIXED = ("validation", "test", "device", "minutes")  # all trials share one split, machine and plan
PAPERS: dict[str, dict[str, list[Any]]] = {
    "deepchestgnn": {  # Tables 4 and 5
        "graph_layers": [1, 2, 3],
        "graph_blocks": [2, 3, 4, 5, 6],
        "graph_batch_size": [16, 32, 64, 128],
        "graph_dropout": [0.1, 0.2, 0.3],
        "graph_loss": ["binary", "plain", "mse", "mae"],
        "graph_optimizer": ["adam", "adamax", "rmsprop", "nadam"],
        "graph_lr": [0.1, 0.5, 0.001, 0.005, 0.0001],
    }
}


def checked_values(plan: Plan, vary: Mapping[str, Iterable[Any]] | None) -> dict[str, list[Any]]:
    """Each setting's distinct values, in their own types. By default, those of the recipe's paper."""
    if not (vary := vary or PAPERS.get(plan.name)):
        raise PleuraError("Say what to vary, such as --vary lr=1e-4,3e-4,1e-3")
    if fixed := [key for key in vary if key in FIXED]:
        raise PleuraError(f"{fixed[0]} cannot be varied: all trials share it")
    given = {
        key: list(own) if isinstance(own, Iterable) and not isinstance(own, str) else [own]
        for key, own in vary.items()
    }
    if empty := [key for key, own in given.items() if not own]:
        raise PleuraError(f"{empty[0]} has no values to try")
    return {
        key: list(dict.fromkeys(_typed(plan, key, value, given) for value in own))
        for key, own in given.items()
    }


def spelled(changes: Changes) -> str:
    """As `--set` takes them."""
    return ", ".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in changes.items()
    )


def _typed(plan: Plan, key: str, value: Any, given: dict[str, list[Any]]) -> Any:
    """A value may be right only beside another that is varied, as `freeze` needs a pretrained backbone."""
    errors = []
    for beside in [{}, *({other: one} for other, own in given.items() if other != key for one in own)]:
        try:
            return getattr(plan.recipe(**beside, **{key: value}), key)
        except PleuraError as error:
            errors.append(error)
    raise errors[0]
