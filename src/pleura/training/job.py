"""What a run was asked to do, and the plan and the split that follow from it."""

from typing import Any, NamedTuple

import torch

from pleura.datasets.cache import decode
from pleura.datasets.checks.audit import Audit
from pleura.datasets.checks.examination import examine
from pleura.datasets.manifest import Manifest
from pleura.datasets.splits import assign_splits
from pleura.recipes import find_recipe
from pleura.recipes.settings import Recipe
from pleura.training.planning import planned
from pleura.training.splitting import Split, check_size
from pleura.training.team import Team
from pleura.training.tuning import Origin


class Job(NamedTuple):
    asked: Recipe
    origin: Origin | None
    """The model to fine-tune."""
    manifest: Manifest
    device: torch.device
    team: Team

    def request(self) -> dict[str, Any]:
        """What must be the same for a run to go on. The device may change."""
        given = self.asked.model_dump(mode="json", exclude_unset=True, exclude={"device"})
        return {"recipe": self.asked.name, **given} | ({"from": self.origin.digest} if self.origin else {})

    def decide(self) -> dict[str, Any]:
        """Every setting. It may depend on a stopwatch, so it is done once a run and stored."""
        check_size(self.manifest)
        plan = self.asked if self.origin else planned(self.asked, self.manifest, self.device)
        return {"recipe": plan.name, "settings": plan.model_dump(mode="json")}

    def plan(self, decided: dict[str, Any]) -> Recipe:
        if self.origin:
            return self.origin.for_classes(self.asked, self.manifest)
        return find_recipe(decided["recipe"]).model_validate(
            decided["settings"] | {"device": self.asked.device}
        )

    def split(self, plan: Recipe) -> tuple[Split, Audit]:
        films = decode(self.manifest, plan.preprocessing)
        check_size(films.manifest)
        audit = examine(films)
        groups = audit.duplicates.groups(films.manifest.patients)
        if self.origin:
            parts = self.origin.splits(plan, films, groups)
        else:
            parts = assign_splits(
                films.manifest, groups, validation=plan.validation, test=plan.test, seed=plan.seed
            )
        return Split(films, groups, parts), audit
