"""A recipe's settings, planned once for a whole study."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from pleura.datasets.manifest import Manifest
from pleura.errors import PleuraError
from pleura.storage import write_json
from pleura.studies.folder import Folder

if TYPE_CHECKING:
    from pleura.recipes.settings import Recipe


@dataclass(frozen=True)
class Plan:
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    as_published: bool = False
    chosen: Mapping[str, Any] = field(default_factory=dict)
    """By the planner. As in `train`, these give way to what is set, and to what that implies."""

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Any] | None, as_published: bool) -> Self:
        """Checked, and with values of their own types, so that `3` and `"3"` are one study."""
        recipe = cls(name, settings or {}, as_published).recipe()
        return cls(name, {key: getattr(recipe, key) for key in settings or {}}, as_published)

    def recipe(self, **changes: Any) -> "Recipe":
        try:
            from pleura.recipes import find_recipe

            kind = find_recipe(self.name)
        except ModuleNotFoundError as error:
            raise PleuraError(
                f'Training needs {error.name}. In a checkout of Pleura, run: pip install ".[train]"'
            ) from error
        asked = {**self.settings, **changes}
        fixed = kind.configured(asked, as_published=self.as_published).model_fields_set
        chosen = {key: value for key, value in self.chosen.items() if key not in fixed}
        return kind.configured(chosen | asked, as_published=self.as_published)

    @property
    def record(self) -> dict[str, Any]:
        """The device is left out, so that a study can go on elsewhere."""
        settings = {key: value for key, value in self.settings.items() if key != "device"}
        return {
            "recipe": self.name,
            "settings": settings | {"as_published": True} if self.as_published else settings,
        }

    def decided(self, folder: Folder, manifest: Manifest) -> Self:
        """With what the recipe leaves to the data and the hardware. It is kept, as timings vary."""
        from pleura.training.hardware import pick_device
        from pleura.training.planning import planned
        from pleura.training.splitting import check_size

        check_size(manifest)
        file, given = folder.file(self.record, ".json"), self.recipe()
        device = pick_device(given.device)
        if not file.exists():
            plan = planned(given, manifest, device, study=True)
            before, after = (one.model_dump(mode="json") for one in (given, plan))
            write_json(file, {key: value for key, value in after.items() if value != before[key]})
        return replace(self, chosen=json.loads(file.read_bytes()))
