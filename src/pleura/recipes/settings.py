"""The settings that all recipes share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pleura.errors import PleuraError
from pleura.inference.model_file import Kind
from pleura.preprocessing.chain import Preprocessing


class Recipe(BaseModel):
    """A recipe is these settings and its own. docs/training.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]
    kind: ClassVar[Kind]
    """Of the models that it makes."""
    published: ClassVar[Mapping[str, Any]]
    """The paper's values, where they differ from the defaults."""

    threshold: Literal["f1", "youden"] = "f1"
    validation: float = Field(0.1, gt=0, lt=1)
    test: float = Field(0.2, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = "auto"

    @model_validator(mode="after")
    def _leave_rows_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test together must be under 1")
        return self

    @classmethod
    def configured(cls, settings: Mapping[str, Any], *, as_published: bool = False) -> Self:
        """The recipe with these settings, which may be text, over its defaults or the paper's."""
        if unknown := [key for key in settings if key not in cls.model_fields]:
            raise PleuraError(
                f"{cls.name} has no setting {unknown[0]!r}. It has: {', '.join(sorted(cls.model_fields))}"
            )
        try:
            recipe = cls(**{**(cls.published if as_published else {}), **settings})
        except ValidationError as error:
            problems: dict[str, list[str]] = {}
            for problem in error.errors():
                setting = "".join(f"{key}={problem['input']}: " for key in problem["loc"][:1])
                problems.setdefault(setting, []).append(problem["msg"].removeprefix("Value error, "))
            told = (setting + "; or: ".join(messages) for setting, messages in problems.items())
            raise PleuraError(f"Wrong setting. {'. '.join(told)}") from None
        implied = {
            key: value for key, value in recipe.implied().items() if key not in recipe.model_fields_set
        }
        return recipe.model_copy(update=implied)

    def implied(self) -> dict[str, Any]:
        """Defaults that follow from other settings."""
        return {}

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing()
