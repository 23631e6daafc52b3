"""The recipe of `train --from`: a model's own network and preprocessing, and a gentle schedule."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar, Self, cast

import onnx
from pydantic import Field, PrivateAttr

from pleura.errors import PleuraError
from pleura.networks.classifier import Classifier
from pleura.networks.stored import StoredNetwork
from pleura.preprocessing.chain import Preprocessing
from pleura.recipes.neural import Count, NeuralRecipe, Positive

OF_THE_NETWORK = ("backbone", "pretrained", "weights", "standardise", "views")


class TuningRecipe(NeuralRecipe):
    name = "fine-tune"
    published: ClassVar[Mapping[str, Any]] = {}

    epochs: Count = 6
    lr: Positive = 1e-3
    pace: float = Field(0.05, ge=0, le=1)
    """The share of `lr` at which all but the class layer learns."""
    standardise: bool = False

    _preprocessing: Preprocessing = PrivateAttr()
    _model: onnx.ModelProto = PrivateAttr()

    @classmethod
    def of(cls, name: str, preprocessing: Preprocessing, settings: Mapping[str, Any]) -> Self:
        """For the model of this name."""
        own = {key: value for key, value in asdict(preprocessing).items() if key in cls.model_fields}
        if fixed := [key for key in settings if key in (*own, *OF_THE_NETWORK)]:
            raise PleuraError(f"--from takes the network and preprocessing of {name}, so {fixed[0]} is fixed")
        recipe = cls.configured(settings)
        if recipe.freeze:
            recipe = recipe.model_copy(update={"freeze": False, "pace": 0})
        recipe = recipe.model_copy(update={**own, "backbone": name})
        recipe._preprocessing = preprocessing
        return recipe

    def starting_from(self, model: onnx.ModelProto) -> Self:
        recipe = self.model_copy()
        recipe._model = model
        return recipe

    @property
    def preprocessing(self) -> Preprocessing:
        return self._preprocessing

    def network(self, classes: int) -> Classifier:
        return cast("Classifier", StoredNetwork(self._model, self.pace))
