"""Builds the bundled ct-nodule model.

python -m pleura.training.nodules PATCHES.csv DGCNN_RUN OUT.pleura
"""

from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer

from pleura.datasets.loading import load_data
from pleura.datasets.splits import PARTS, assign_splits, leak_groups
from pleura.engine import Engine
from pleura.errors import PleuraError
from pleura.evaluation.bootstrap import Bootstrap
from pleura.evaluation.calibration import calibrate
from pleura.evaluation.metrics import Scores, class_metrics
from pleura.imaging.canvas import Pixels
from pleura.imaging.reader import read_image
from pleura.inference.decisions import Calibration, Floats
from pleura.inference.guard import GuardRules
from pleura.inference.model_file import VOLUME_MODEL, ModelFile
from pleura.inference.nodule_model import LESION_NETWORK
from pleura.inference.scan.views import PLANES, SIDE
from pleura.preprocessing.chain import Preprocessing
from pleura.training.export import export
from pleura.training.fitting import Fitted
from pleura.training.nodule_patches import fit_patches

EPOCHS, VALIDATION, TEST, SEED = 160, 0.12, 0.15, 0
CREDIT = (
    "Patches are from LUNA16 (Setio et al. 2017). Its scans, and the outlines and malignancy ratings, are "
    "those of LIDC-IDRI (Armato et al. 2011, CC BY 3.0), marked by its radiologists. "
    "Appearance features come from torchvision's DenseNet-121 (BSD 3-Clause), trained on ImageNet."
)
LIMITS = [
    "It was never measured on a whole real scan: its sensitivity and its false nodules a scan are unknown. "
    "The search was developed on drawn scans and on 20 slices of one real scan.",
    "The nodule figures are of single patches, on held-out blocks of neighbouring candidates. Blocks stand "
    "in for patients, whose ids are unknown, so a patient may be on both sides.",
    "The nodule score is calibrated on patches, of which over a quarter are nodules, not on scans. It ranks "
    "candidates; it is not the chance that one is a nodule.",
    "Malignancy is learned from radiologists' ratings, not from biopsies, with doubtful nodules left out. "
    "It is judged on one slice, and supposes that the candidate is a nodule.",
    "The patches, the rated nodules and the one real scan all come from LIDC-IDRI, and their patients "
    "overlap. No figure is from another hospital.",
    "It seeks round things of 4 to about 70 mm with aerated lung around most of them. Tumours in the hilum, "
    "an airway or collapsed lung are missed, and so are many under 10 mm that are faint or lie on a vessel. "
    "No nodule found does not mean that the scan is normal.",
]


def build(patches: Path, lesion_run: Path, out: Path, epochs: int = EPOCHS) -> None:
    """From a table of LUNA16 patches, and a dgcnn run on crops of benign and malignant nodules."""
    lesions = ModelFile.open(lesion_run)
    if lesions.kind != "lesion" or lesions.classes != ["benign", "malignant"]:
        raise PleuraError(f"{lesion_run} is not a dgcnn model of the classes benign and malignant")
    bundle(fit_detector(patches, epochs), lesions).save(out, deflate=True)  # to stay under 10 MB


def fit_detector(table: Path, epochs: int) -> Fitted:
    manifest = load_data(table)
    patches = np.stack([read_image(path).pixels for path in manifest.paths])
    labels, groups = manifest.labels[:, [manifest.classes.index("nodule")]], leak_groups(manifest.patients)
    splits = assign_splits(manifest, groups, validation=VALIDATION, test=TEST, seed=SEED)
    train, val, test = parts = [splits == part for part in PARTS]
    torch.manual_seed(SEED)
    network = fit_patches(patches[train], labels[train, 0] == 1, epochs)
    graph = export(network, (len(PLANES), 1, SIDE, SIDE), ["logits"], halve=False)
    logits = _logits(Engine(graph), patches)
    calibration = calibrate(logits[val], labels[val], groups[val], exclusive=False, threshold="f1")

    def counts(rows: Any) -> dict[str, Any]:
        return {"images": int(rows.sum()), "patients": len(set(groups[rows]))}

    def figures(rows: Any) -> dict[str, Any]:
        probabilities, _, positive = calibration.decide(logits[rows])
        scores = Scores(["nodule"], calibration.reliable, labels[rows], probabilities, positive)
        return counts(rows) | class_metrics(scores, Bootstrap(groups[rows]))

    card = {
        "settings": {"epochs": epochs, "validation": VALIDATION, "test": TEST, "seed": SEED},
        "split": {
            part: counts(rows) | {"own": False, "positives": {"nodule": int(labels[rows].sum())}}
            for part, rows in zip(PARTS, parts, strict=True)
        },
        "validation": figures(val),
        "test": figures(test),
    }
    return Fitted(graph, calibration, [], card)


def bundle(detector: Fitted, lesions: ModelFile) -> ModelFile:
    ours, theirs = detector.calibration, lesions.calibration
    # A softmax of two classes is a sigmoid of their difference.
    calibration = Calibration(
        exclusive=False,
        slopes=[*ours.slopes, theirs.slopes[1]],
        offsets=[*ours.offsets, theirs.offsets[1] - theirs.offsets[0]],
        thresholds=[*ours.thresholds, theirs.thresholds[1] / sum(theirs.thresholds)],
        reliable=[*ours.reliable, theirs.reliable[1]],
    )
    kept = ("created", "recipe", "settings", "split", "validation", "test", "shortcuts")
    card = {
        "created": date.today().isoformat(),
        "versions": {package: version(package) for package in ("pleura", "torch", "openvino")},
        "recipe": "nodule search with dgcnn",
        "data": "LIDC-IDRI nodule crops and LUNA16 patches",
        "credit": CREDIT,
        **detector.card,
        "shortcuts": [],
        "malignancy": {key: lesions.card[key] for key in kept},
        "limits": LIMITS,
    }
    return ModelFile(
        name=VOLUME_MODEL,
        classes=["nodule", "malignant"],
        preprocessing=Preprocessing(SIDE),
        calibration=calibration,
        guard_rules=GuardRules(0, False, ["ct"]),
        precisions=[],
        card=card,
        network=detector.network,
        guard=b"",
        seen=b"",
        kind="nodules",
        parts={LESION_NETWORK: lesions.network, **lesions.parts},
    )


def _logits(engine: Engine, patches: Pixels) -> Floats:
    """Of each patch's middle, as it lies. The graph takes as many at once as a candidate has views."""
    margin = (patches.shape[1] - SIDE) // 2
    middles = patches[:, None, margin : margin + SIDE, margin : margin + SIDE]
    batches = np.resize(middles, (len(middles) // len(PLANES) + 1, len(PLANES), 1, SIDE, SIDE))
    return np.concatenate([engine(batch)[0] for batch in batches], dtype=np.float64)[: len(middles)]


if __name__ == "__main__":
    typer.run(build)
