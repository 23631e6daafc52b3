"""What the bundled model's input guard makes of folders of images, as they are and in each wrong pose.

python benchmarks/guard.py FOLDER...
"""

import sys
from collections import Counter

import numpy as np

import pleura
from pleura.imaging.discovery import image_files
from pleura.imaging.reader import read_image
from pleura.inference.guard import POSES, Pose, Verdict

model = pleura.load()
print("| images | count | passed | refused | changed | in a wrong pose: put right | refused | missed |")
print("|---" * 8 + "|")
for folder in sys.argv[1:]:
    plain, posed = Counter(), Counter()
    for number, file in enumerate(image_files(folder)):
        image = read_image(file)
        verdict = model.guard.check(model.file.preprocessing(image))
        plain["refused" if verdict.refusal else "passed" if verdict.pose == Pose() else "changed"] += 1
        pose = POSES[1 + number % (len(POSES) - 1)]
        wrong = pleura.Image(np.ascontiguousarray(pose.apply(image.pixels)))
        verdict = model.guard.check(model.file.preprocessing(wrong))
        posed["refused" if verdict.refusal else "right" if verdict == Verdict(pose=pose) else "missed"] += 1
    counts = [
        plain["passed"],
        plain["refused"],
        plain["changed"],
        posed["right"],
        posed["refused"],
        posed["missed"],
    ]
    print(f"| {folder} | {plain.total():,} |", " | ".join(f"{n / plain.total():.1%}" for n in counts), "|")
