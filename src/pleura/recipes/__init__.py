"""Named combinations of preprocessing, network and schedule."""

from importlib import import_module

from pleura.errors import PleuraError
from pleura.recipes.settings import Recipe

RECIPES = {
    "auto": ("auto", "AutoRecipe"),
    "znet": ("znet", "ZNetRecipe"),
    "deepchestgnn": ("deepchestgnn", "DeepChestGNNRecipe"),
    "deepchest-vgg19": ("deepchest", "VGG19Recipe"),
    "deepchest-resnet152v2": ("deepchest", "ResNetRecipe"),
    "deepchest-gru": ("deepchest", "GRURecipe"),
    "deepchest-bigru": ("deepchest", "BiGRURecipe"),
    "dgcnn": ("dgcnn", "DualGraphRecipe"),
}


def find_recipe(name: str) -> type[Recipe]:
    if name not in RECIPES:
        raise PleuraError(f"There is no recipe {name!r}. There are: {', '.join(RECIPES)}")
    module, recipe = RECIPES[name]
    return getattr(import_module(f"pleura.recipes.{module}"), recipe)  # type: ignore[no-any-return]
