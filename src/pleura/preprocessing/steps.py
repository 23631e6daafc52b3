"""An image after each step of a chain, for people to look at."""

from collections.abc import Callable
from dataclasses import replace

from pleura.imaging.canvas import Canvas, Pixels
from pleura.imaging.image import Image
from pleura.preprocessing.chain import Preprocessing
from pleura.preprocessing.colours import palette


def steps(chain: Preprocessing, image: Image, put_right: Callable[[Canvas], Canvas]) -> dict[str, Pixels]:
    """Grey or RGB pixels under each step's name. The last are what a network is given."""
    canvas = put_right(replace(chain, remove_text=False)(image))
    after = {"Resized": canvas.pixels}
    if chain.remove_text:
        canvas = put_right(chain(image))
        after["Text removed"] = canvas.pixels
    if chain.denoise:
        canvas = replace(canvas, pixels=replace(chain, clahe=0).enhance(canvas))
        after["Denoised"] = canvas.pixels
    if chain.clahe:
        canvas = replace(canvas, pixels=replace(chain, denoise=0).enhance(canvas))
        after["CLAHE"] = canvas.pixels
    after = {name: chain.network_input(pixels) for name, pixels in after.items()}
    if chain.colours != "grey":
        after["Coloured"] = palette(chain.colours).take(chain.network_input(canvas.pixels), axis=0)
    return after
