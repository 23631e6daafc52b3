"""GLCM and GLRLM features against pyradiomics and mirp, on the same regions, in CPU time on one core.

    python benchmarks/features.py TABLE SERIES

TABLE has CT images with masks, and SERIES is a CT scan, in which two balls are measured. Every tool gets
arrays that are already cropped, 32 bins, and symmetric matrices averaged over directions. pyradiomics is
called through its feature classes, which skips its extractor's checks, and computes no feature that Pleura
lacks. The values are compared as well.
"""

import logging
import sys
import time
import warnings
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

import pleura
from pleura.jobs.feature_inputs import regions_of
from pleura.radiomics.features import FeatureSettings, extract
from pleura.radiomics.masks import read_mask

SETTINGS = FeatureSettings(bin_count=32, aggregation="3d", families=("glcm", "glrlm"))
SECONDS = 1  # of each tool on each set, in each round
ROUNDS = 3


def ours(values, mask):
    return lambda: list(extract(values, mask, None, SETTINGS).values())


def pyradiomics(values, mask):
    import SimpleITK
    from radiomics.glcm import RadiomicsGLCM
    from radiomics.glrlm import RadiomicsGLRLM

    images = [SimpleITK.GetImageFromArray(array) for array in (values, mask.astype(np.uint8))]
    names = {
        kind: [
            name for name, deprecated in kind.getFeatureNames().items() if not deprecated and name != "MCC"
        ]
        for kind in (RadiomicsGLCM, RadiomicsGLRLM)
    }

    def run():
        found = []
        for kind, wanted in names.items():
            family = kind(*images, binCount=32)
            family.enabledFeatures = dict.fromkeys(wanted, True)
            found += family.execute().values()
        return found

    return run


def mirp(values, mask):
    from mirp import extract_features
    from mirp.settings.generic import SettingsClass

    method = "2d_average" if mask.ndim == 2 else "3d_average"
    settings = SettingsClass(
        by_slice=mask.ndim == 2,
        base_feature_families=["glcm", "glrlm"],
        base_discretisation_method="fixed_bin_number",
        base_discretisation_n_bins=32,
        glcm_spatial_method=method,
        glrlm_spatial_method=method,
    )
    image, region = (np.array(array, ndmin=3) for array in (values.astype(float), mask))

    def run():
        table = extract_features(image=image, mask=region, settings=settings)[0]
        return table.filter(regex="^(cm|rlm)_").iloc[0].tolist()

    return run


def cropped(values, mask):
    box = tuple(slice(places.min(), places.max() + 1) for places in np.nonzero(mask))
    return values[box].copy(), mask[box].copy()


def ball(volume, diameter):
    axes = zip(np.indices(volume.hu.shape, sparse=True), volume.hu.shape, volume.spacing, strict=True)
    squares = sum(((places - size // 2) * step) ** 2 for places, size, step in axes)
    return cropped(volume.hu, squares <= (diameter / 2) ** 2)


def seconds_a_region(runs):
    start, passes = time.process_time(), 0
    while time.process_time() - start < SECONDS:
        for run in runs:
            run()
        passes += 1
    return (time.process_time() - start) / passes / len(runs)


def agreement(own, peer):
    """The share of the peer's values that Pleura gives too, for the same region, to six digits."""
    return np.mean(
        [
            np.isclose(np.c_[theirs()], mine(), 1e-6, 1e-9).any(axis=1)
            for mine, theirs in zip(own, peer, strict=True)
        ]
    )


def main(table, series):
    logging.disable()
    warnings.simplefilter("ignore")
    peers = [tool for tool, module in ((pyradiomics, "radiomics"), (mirp, "mirp")) if find_spec(module)]
    if not peers:
        sys.exit("Install pyradiomics or mirp.")
    rows, volume, lesions = regions_of(table), pleura.read(series), []
    for row in rows[:: len(rows) // 20 or 1]:
        image = pleura.read(row.image.path())
        lesions.append(cropped(image.hu, read_mask(row.mask.path(), image)))
    sets = {"2D lesions": lesions, "20-mm ball": [ball(volume, 20)], "80-mm ball": [ball(volume, 80)]}

    for name, regions in sets.items():
        runs = {tool: [tool(*region) for region in regions] for tool in (ours, *peers)}
        agreed = {peer: agreement(runs[ours], runs[peer]) for peer in peers}  # and warms each up
        rounds = [[seconds_a_region(calls) for calls in runs.values()] for _ in range(ROUNDS)]
        own, *others = np.median(rounds, axis=0)
        voxels = np.mean([mask.sum() for _, mask in regions])
        print(f"{name}, {len(regions)} of {voxels:,.0f} voxels: pleura {1000 * own:.3f} ms a region")
        for peer, seconds in zip(peers, others, strict=True):
            print(f"  {peer.__name__} {1000 * seconds:.2f} ms; {agreed[peer]:.1%} of its values agree")
        print(f"  {min(others) / own:.1f}x the faster peer")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
