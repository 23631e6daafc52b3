from dataclasses import replace

import cv2
import numpy as np
import pytest

from pleura.errors import PleuraError
from pleura.inference.decisions import Calibration
from pleura.inference.model_file import ModelFile
from pleura.training.fitting import Fitted
from pleura.training.nodules import build, bundle, fit_detector


def test_the_patch_network_learns_discs_from_lines(tmp_path):
    random, rows = np.random.default_rng(0), ["path,label,patient"]
    for number in range(160):
        patch = random.normal(30, 8, (50, 50)).clip(0, 255).astype(np.uint8)
        reach = random.integers(15, 25, 2) * random.choice([-1, 1], 2) * (number % 2)
        cv2.line(patch, (25 - reach).tolist(), (25 + reach).tolist(), 190, int(random.integers(5, 10)))
        cv2.imwrite(str(tmp_path / f"{number}.png"), patch)
        rows.append(f"{number}.png,{'vessel' if number % 2 else 'nodule'},block-{number // 4}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    card = fit_detector(tmp_path / "labels.csv", epochs=20).card
    assert card["test"]["mean"]["auroc"]["value"] > 0.95
    assert sum(part["patients"] for part in card["split"].values()) == 40


def test_malignancy_keeps_the_lesion_models_probabilities_and_decisions():
    theirs = Calibration(True, [1.7, 1.7], [0.4, -0.9], [0.65, 0.35], [True, True])
    lesions = ModelFile.open("ct-nodule")
    lesions = replace(lesions, calibration=theirs, card=lesions.card["malignancy"])
    detector = Fitted(b"", Calibration(False, [1], [0], [0.5], [True]), [], {})
    logits = np.random.default_rng(0).normal(size=(200, 2))
    ours = bundle(detector, lesions).calibration.decide(np.diff(logits).repeat(2, axis=1))
    assert ours.probabilities[:, 1] == pytest.approx(theirs.decide(logits).probabilities[:, 1])
    assert (ours.positive[:, 1] == theirs.decide(logits).positive[:, 1]).all()


def test_only_a_lesion_model_can_be_bundled(tmp_path):
    with pytest.raises(PleuraError, match="not a dgcnn model"):
        build(tmp_path, "chest-xray", tmp_path / "out.pleura")
