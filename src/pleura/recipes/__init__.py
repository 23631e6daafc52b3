"""Named combinations of preprocessing, network and schedule."""

from pleura.errors import PleuraError
from pleura.recipes.settings import Recipe
from pleura.recipes.znet import ZNetRecipe

RECIPES: dict[str, type[Recipe]] = {
    "auto": ZNetRecipe,  # the best that there is for any data
    "znet": ZNetRecipe,
}


def find_recipe(name: str) -> type[Recipe]:
    if name not in RECIPES:
        raise PleuraError(f"There is no recipe {name!r}. There are: {', '.join(RECIPES)}")
    return RECIPES[name]
