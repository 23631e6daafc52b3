"""DeepChestGNN's image chain against the same steps written plainly, with the same text detector.

python benchmarks/chain.py FOLDER...    (8-bit picture files)
"""

import sys
import time
from itertools import cycle, islice

import cv2
import numpy as np
from skimage.restoration import denoise_tv_chambolle

from pleura.engine import workers
from pleura.imaging.discovery import image_files
from pleura.imaging.image import Image
from pleura.imaging.reader import read_image
from pleura.parallel import thread_map
from pleura.preprocessing.colours import palette
from pleura.preprocessing.settings import PUBLISHED
from pleura.preprocessing.text import covered, find_text

IMAGES = 100
COLOURS = palette(PUBLISHED.colours)


def plain(pixels):
    film = cv2.resize(pixels, (224, 224), interpolation=cv2.INTER_AREA)
    film = cv2.inpaint(film, covered(find_text(pixels), film.shape), 3, cv2.INPAINT_NS)
    film = cv2.normalize(film, None, 0, 255, cv2.NORM_MINMAX)
    film = np.rint(denoise_tv_chambolle(film, weight=0.1) * 255).astype(np.uint8)
    lab = cv2.cvtColor(cv2.cvtColor(film, cv2.COLOR_GRAY2RGB), cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(3, (8, 8)).apply(lab[..., 0])
    return COLOURS[cv2.cvtColor(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), cv2.COLOR_RGB2GRAY)]


def ours(image):
    return COLOURS.take(PUBLISHED.enhance(PUBLISHED(image)), axis=0)


def cost(results):
    start = np.array([time.perf_counter(), time.process_time()])
    count = sum(1 for _ in results)
    return ([time.perf_counter(), time.process_time()] - start) / count


print("| images | from | plain, a second | Pleura, a second | ratio | CPU ms: plain | Pleura | ratio |")
print("|---" * 8 + "|")
for folder in sys.argv[1:]:
    files = list(islice(cycle(image_files(folder)), IMAGES))
    arrays = [read_image(file).pixels for file in files]
    plain(arrays[0]), ours(Image(arrays[0]))  # loading and compiling
    for origin, inputs, theirs, mine in [
        ("memory", arrays, plain, lambda pixels: ours(Image(pixels))),
        ("files", files, lambda file: plain(cv2.imread(file, 0)), lambda file: ours(read_image(file))),
    ]:
        slow, quick = cost(map(theirs, inputs)), cost(thread_map(mine, inputs, workers()))
        print(
            f"| {folder} | {origin} | {1 / slow[0]:.0f} | {1 / quick[0]:.0f} | {slow[0] / quick[0]:.1f} "
            f"| {slow[1] * 1000:.1f} | {quick[1] * 1000:.1f} | {slow[1] / quick[1]:.1f} |"
        )
