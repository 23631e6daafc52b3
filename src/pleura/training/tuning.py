"""`pleura train --from`: what a run takes from the model that it starts from."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from pleura.classes import class_key
from pleura.datasets.cache import Films
from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.datasets.splits import LEAKED, assign_splits
from pleura.engine import Engine
from pleura.errors import PleuraError
from pleura.evaluation.unseen import seen_rows
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile
from pleura.inference.weights import unpacked
from pleura.networks.reclassing import with_classes
from pleura.networks.stored import StoredNetwork
from pleura.progress import say
from pleura.recipes.settings import Recipe
from pleura.recipes.tuning import TuningRecipe
from pleura.training.probing import probe, same_logits
from pleura.wording import count, shortcut_warning

MOST_HELD_OUT = 0.5  # of the new patients, where the asked shares of all patients would be more


@dataclass(frozen=True)
class Origin:
    file: ModelFile
    new_patients: bool = False

    @classmethod
    def open(
        cls,
        model: Model | str | os.PathLike[str],
        recipe: str = "auto",
        *,
        as_published: bool = False,
        new_patients: bool = False,
    ) -> Self:
        if recipe != "auto" or as_published:
            raise PleuraError("--from takes the model's own network, so no --recipe and no --as-published")
        file = model.file if isinstance(model, Model) else ModelFile.open(model)
        if file.kind != "network":
            raise PleuraError(
                f"{file.name} is a {file.kind} model, and only a single network can be fine-tuned. "
                "Train it anew with its recipe."
            )
        return cls(file, new_patients)

    @property
    def digest(self) -> str:
        return self.file.checksum

    def recipe(self, settings: Mapping[str, Any]) -> TuningRecipe:
        return TuningRecipe.of(self.file.name, self.file.preprocessing, settings)

    def for_classes(self, recipe: Recipe, manifest: Manifest) -> TuningRecipe:
        """The recipe with its network, which first must score as the model does."""
        assert isinstance(recipe, TuningRecipe)
        file, rows = self.file, self._rows(manifest.classes)
        images = probe(file.preprocessing.size)
        try:
            model = with_classes(unpacked(file.network), rows, images[:1])
            with torch.no_grad():
                ours = StoredNetwork(model).logits(images.float()).numpy()
            engine = Engine(file.network)
            theirs = np.concatenate([engine(image[None].numpy())[0] for image in images])
            kept = {at: row for at, row in enumerate(rows) if row is not None}
            if not same_logits(ours[:, list(kept)], theirs[:, list(kept.values())]):
                raise PleuraError("its network gives other logits in PyTorch")
        except (PleuraError, RuntimeError, TypeError) as error:
            raise PleuraError(f"{file.name} cannot be fine-tuned: {error}") from error
        return recipe.starting_from(model)

    def splits(self, recipe: Recipe, films: Films, groups: Rows) -> Strings:
        """Patients that the first model saw are trained on or left out, and never measure the new one."""
        manifest = films.manifest
        new = [name for name in manifest.classes if self._rows([name]) == [None]]
        say(f"Starting from {self.file.name}. New classes: {', '.join(new) or 'none'}")
        seen = seen_rows(self.file, films, groups, new_patients=self.new_patients)
        held_out = recipe.validation + recipe.test
        more = min(1 / (~seen).mean(), max(MOST_HELD_OUT / held_out, 1))
        splits = np.where(np.isin(manifest.splits, ["", "train"]), "train", LEAKED).astype(object)
        splits[~seen] = assign_splits(
            manifest.take(~seen),
            groups[~seen],
            validation=recipe.validation * more,
            test=recipe.test * more,
            seed=recipe.seed,
        )
        if seen.any():
            known = count(len(set(groups[seen])), "patient")
            if "val" not in splits or "test" not in splits:
                raise PleuraError(
                    f"{self.file.name} was fitted on {known} of {manifest.name}. That leaves too few for "
                    "validation and testing, which need patients that it never saw."
                )
            say(f"{self.file.name} was fitted on {known} of these; they stay out of validation and test")
        return splits

    def inherit(self, file: ModelFile, keys: Iterable[str]) -> ModelFile:
        """The new model, with what it must remember of the first. `keys` are those that it saw itself."""
        first, card = self.file, dict(file.card)
        rows = self._rows(file.classes)
        card["origin"] = {
            "name": first.name,
            "checksum": self.digest,
            **{key: first.card[key] for key in ("recipe", "created", "data")},
            "shared_classes": [first.classes[row] for row in rows if row is not None],
        }
        card["credit"] = " ".join(dict.fromkeys(filter(None, [card["credit"], first.card["credit"]])))
        limits = [f"It was fine-tuned from {first.name}, which was made from {first.card['data']}."]
        if warning := shortcut_warning(first.card):
            limits.append(f"Of {first.name}: {warning}")
        if first.card.get("unknown_patients"):
            card["unknown_patients"] = True
            limits.append(
                f"The patients that {first.name} first learned from are unknown. If the validation or test "
                "split holds any of them, the figures flatter it."
            )
        card["limits"] = [*limits, *card["limits"]]
        return replace(file, card=card, **first.seen_with(keys))

    def _rows(self, classes: Iterable[str]) -> list[int | None]:
        known = {class_key(name): row for row, name in enumerate(self.file.classes)}
        return [known.get(class_key(name)) for name in classes]
