from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

from pleura.evaluation.comparison import subgroups, summarise
from pleura.evaluation.metrics import Scores, running_figures
from pleura.inference.decisions import activate
from pleura.wording import few_patients, shortcut_warning, verdicts

TRUTH, PATIENTS = np.arange(300) % 3, np.arange(300) // 2
LABELS = np.eye(3, dtype=np.float32)[TRUTH]


def scores(skill, seed=0):
    probabilities = activate(skill * LABELS + np.random.default_rng(seed).normal(size=LABELS.shape), True)
    called = np.eye(3, dtype=bool)[probabilities.argmax(1)]
    return Scores(["a", "b", "c"], [True] * 3, LABELS, probabilities, called, exclusive=True)


def test_each_subgroup_has_the_figures_of_its_own_rows():
    own, sources = scores(1.5), np.array(["x"] * 120 + [""] * 180, object)
    found = subgroups(own, PATIENTS, {}, {"source": sources, "modality": np.full(300, "ct", object)})
    assert {kind: list(parts) for kind, parts in found.items()} == {"source": ["unknown", "x"]}
    part, truth, probabilities = found["source"]["x"], TRUTH[:120], own.probabilities[:120]
    assert (part["images"], part["patients"]) == (120, 60)
    assert [
        part["mean"]["auroc"]["value"],
        *(part["one_label"][key]["value"] for key in ("balanced_accuracy", "loss")),
    ] == pytest.approx(
        [
            reference.roc_auc_score(truth, probabilities, multi_class="ovr"),
            reference.balanced_accuracy_score(truth, probabilities.argmax(1)),
            reference.log_loss(truth, probabilities),
        ],
        abs=1e-5,
    )


def test_a_lead_is_judged_on_the_same_resampled_patients():
    rivals = {"a little worse": scores(1.3), "better": scores(3), "as good": scores(1.5, seed=1)}
    comparison = summarise(scores(1.5), PATIENTS, rivals)["comparison"]
    assert comparison["rivals"]["a little worse"]["auroc"]["high"] > comparison["model"]["auroc"]["low"]
    assert verdicts(comparison) == [
        "In AUROC the model is ahead of: a little worse.",
        "In AUROC the model is behind: better.",
        "In AUROC the model is no different, beyond chance, from: as good.",
    ]


@pytest.mark.parametrize(
    "names", [["benign", "malignant"], ["malignant", "benign"], ["tumour", "normal"], ["no_x", "x"]]
)
def test_of_two_classes_sensitivity_is_that_for_the_disease(names):
    labels = np.eye(2, dtype=np.float32)[np.arange(20) % 2]
    [disease] = {*names} & {"malignant", "tumour", "x"}
    always = np.tile(np.array(names) == disease, (20, 1))
    own = replace(
        scores(1),
        classes=names,
        reliable=[True] * 2,
        labels=labels,
        probabilities=always * 0.8 + 0.1,
        positive=always,
    )
    comparison = summarise(own, np.arange(20), {"itself": own})["comparison"]
    assert comparison["sensitivity_of"] == disease
    assert [comparison["model"][key]["value"] for key in ("sensitivity", "specificity")] == [1, 0]


def test_the_training_curves_figures_equal_those_of_scikit_learn():
    probabilities = scores(1).probabilities
    called = probabilities.argmax(1)
    assert running_figures(LABELS, np.log(probabilities), exclusive=True) == pytest.approx(
        {
            "auroc": reference.roc_auc_score(TRUTH, probabilities, multi_class="ovr"),
            "precision": reference.precision_score(TRUTH, called, average="macro"),
            "recall": reference.recall_score(TRUTH, called, average="macro"),
            "accuracy": reference.accuracy_score(TRUTH, called),
        }
    )


def test_a_method_that_assesses_no_class_has_no_accuracy():
    silent = replace(scores(2), reliable=[False] * 3, positive=np.zeros((300, 3), bool))
    rival = summarise(scores(2), PATIENTS, {"silent": silent})["comparison"]["rivals"]["silent"]
    assert (rival["lead"]["auroc"]["value"], rival["balanced_accuracy"]["value"]) == (0, None)


def test_a_class_of_many_images_but_few_patients_is_named():
    assert few_patients(summarise(scores(2), PATIENTS, {})) is None
    clumped = np.where(TRUTH == 1, 1000 + PATIENTS % 2, PATIENTS)
    assert few_patients(summarise(scores(2), clumped, {})).endswith(": b (100 images of 2).")


def test_only_a_strong_and_sure_shortcut_is_warned_of():
    found = [
        ("source", 0.9, True),
        ("the border", 0.8, True),
        ("view", 0.9, False),
        ("image size", 0.65, True),
    ]
    shortcuts = [dict(zip(("cue", "auroc", "above_chance"), one, strict=True)) for one in found]
    assert "from source or the border alone" in shortcut_warning({"shortcuts": shortcuts})
    assert shortcut_warning({"shortcuts": shortcuts[2:]}) is None
