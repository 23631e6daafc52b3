"""`evaluate` with a table of scores in place of a model."""

import csv
from pathlib import Path

import numpy as np
import phantoms
import pytest
from sklearn import metrics as reference

import pleura
from pleura.evaluation.tables.names import match_names
from pleura.wording import population

RANDOM = np.random.default_rng(0)
ROWS = np.arange(40)
TRUTH = np.column_stack([ROWS % 2, ROWS % 5 == 0]).astype(int)
SCORES = (0.2 * TRUTH + 0.8 * RANDOM.random(TRUTH.shape)).round(4)
CLASSES = ["Effusion", "Pleural_Thickening"]
AUROCS = reference.roc_auc_score(TRUTH, SCORES, average=None)


def write(path, header, rows, **style):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **style).writerows([header, *rows])
    return path


@pytest.fixture
def data(tmp_path):
    """Its images are empty files, so nothing can have decoded them."""
    (tmp_path / "data/images").mkdir(parents=True)
    for row in ROWS:
        (tmp_path / f"data/images/{row:03}.png").touch()
    ages = ["025Y", "411", "61", "70"]
    rows = [[f"images/{n:03}.png", n // 2, "FM"[n // 20], ages[n // 10], *TRUTH[n]] for n in ROWS]
    return write(tmp_path / "data/labels.csv", ["path", "patient", "sex", "age", *CLASSES], rows)


def wide(data, name="{:03}.png", heads=CLASSES, scores=SCORES, rows=ROWS, more=(), **style):
    lines = [*([name.format(row), *scores[row]] for row in rows[::-1]), *more]
    return write(data.parents[1] / "scores.csv", ["image", *heads], lines, **style)


def values(metrics, metric="auroc"):
    return [own[metric]["value"] for own in metrics["classes"].values()]


@pytest.mark.parametrize(
    "name",
    ["{:03}.png", "{}", "./data/images/{:03}.png", r"C:\work\Images\{:03}.PNG", "/gone/small/{:03}.jpg"],
)
def test_images_are_found_however_their_paths_are_written(data, name):
    metrics = pleura.evaluate(wide(data, name), data).metrics
    assert values(metrics) == pytest.approx(AUROCS)
    assert values(metrics, "sensitivity") == pytest.approx(
        reference.recall_score(TRUTH, SCORES >= 0.5, average=None)
    )
    assert (metrics["images"], metrics["patients"], metrics["skipped"]) == (40, 20, [])


def test_columns_of_scores_are_preferred_to_the_truth_beside_them(data):
    heads = [*CLASSES, "prob_effusion", "Pleural Thickening score"]
    table = wide(data, heads=heads, scores=np.hstack([TRUTH, SCORES]))
    assert values(pleura.evaluate(table, data).metrics) == pytest.approx(AUROCS)
    table = wide(data, heads=["Effusion", "score"], scores=np.column_stack([TRUTH[:, 0], SCORES[:, 0]]))
    assert values(pleura.evaluate(table, data).metrics) == pytest.approx(AUROCS[:1])


def test_a_spreadsheets_percentages_with_decimal_commas_are_probabilities(data):
    expected = values(pleura.evaluate(wide(data), data).metrics, "calibration_error")
    cells = [[f"{100 * score:.2f} %".replace(".", ",") for score in row] for row in SCORES]
    metrics = pleura.evaluate(wide(data, scores=cells, delimiter=";"), data).metrics
    assert values(metrics, "calibration_error") == pytest.approx(expected)


def test_a_long_table_brings_its_own_calls(data):
    rows = [
        [f"{row:03}.png", name, TRUTH[row, at], SCORES[row, at], SCORES[row, at] > 0.7]
        for at, name in enumerate(CLASSES)
        for row in ROWS
    ]
    table = write(data.parents[1] / "long.csv", ["path", "finding", "label", "score", "positive"], rows)
    metrics = pleura.evaluate(table, data).metrics
    assert values(metrics) == pytest.approx(AUROCS)
    assert values(metrics, "f1") == pytest.approx(reference.f1_score(TRUTH, SCORES > 0.7, average=None))


def test_figures_by_sex_and_age_are_those_of_their_rows(data):
    found = pleura.evaluate(wide(data), data).metrics["subgroups"]
    assert {kind: {name: part["images"] for name, part in found[kind].items()} for kind in found} == {
        "sex": {"F": 20, "M": 20},
        "age": {"unknown": 10, "18-39": 10, "60-79": 20},
    }
    women = found["sex"]["F"]["mean"]["auroc"]
    assert women["low"] < women["value"] == pytest.approx(reference.roc_auc_score(TRUTH[:20], SCORES[:20]))


def test_logits_have_no_calibration_and_make_calls_only_at_a_given_threshold(data, cli, tmp_path):
    table = wide(data, scores=10 * SCORES - 5)
    status, output, _ = cli("evaluate", table, data, "--out", tmp_path / "out")
    assert (status, "Sens" in output, "ECE" in output, "Sex F" in output) == (0, False, False, True)
    assert {plot.stem for plot in (tmp_path / "out/plots").iterdir()} == {
        "roc",
        "precision-recall",
        "subgroups",
    }
    metrics = pleura.evaluate(tmp_path / "out/predictions.csv", data).metrics
    assert values(metrics) == pytest.approx(AUROCS)
    assert values(metrics, "sensitivity") == values(metrics, "calibration_error") == [None, None]
    metrics = pleura.evaluate(table, data, threshold=-1).metrics
    assert values(metrics, "f1") == pytest.approx(reference.f1_score(TRUTH, SCORES >= 0.4, average=None))


def test_what_has_no_partner_is_named(data, cli):
    scores = SCORES.astype(object)
    scores[5, 1] = "NA"
    table = wide(data, scores=scores, rows=ROWS[1:], more=[["stranger.png", 0.1, 0.2]])
    status, output, _ = cli("evaluate", table, data)
    assert status == 1
    assert all(said in output for said in ("000.png has no score", "stranger.png", "Thickening (1 image)"))
    kept = ROWS[(ROWS != 0) & (ROWS != 5)]
    assert values(pleura.evaluate(table, data).metrics)[1] == pytest.approx(
        reference.roc_auc_score(TRUTH[kept, 1], SCORES[kept, 1])
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"more": [["images/001.png", 0.5, 0.5]]}, "line 40: line 42 scores the same image"),
        ({"more": [["x.png", "high", 0.5]]}, "line 42: column 'Effusion' holds 'high'"),
        ({"more": [["x.png", "inf", 0.5]]}, "holds 'inf'"),
        ({"more": [["x.png", "1,234", 0.5]]}, "line 42: '1,234' has a comma"),
        ({"heads": ["a", "b"]}, "no scores for the data's classes"),
        ({"heads": ["score", "b"]}, "does not say which class"),
        ({"scores": TRUTH}, "holds the labels themselves"),
        ({"name": "other-{}.png"}, "scores no image"),
        ({"heads": ["label", "confidence"], "scores": [[name, 0.9] for name in CLASSES * 20]}, "one row an"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(data, changes, message):
    with pytest.raises(pleura.PleuraError, match=message):
        pleura.evaluate(wide(data, **changes), data)


def test_class_folders_take_one_score_for_the_disease_or_one_for_each_class(tmp_path):
    folder = phantoms.write_class_folders(tmp_path / "data", 4)
    names, truth = ["Hole", "Spot", "normal"], np.arange(12) // 4
    files = [f"{names[row // 4]}/{row % 4}.png" for row in range(12)]
    shares = np.random.default_rng(1).dirichlet([1, 1, 1], 12)
    table = write(tmp_path / "each.csv", ["path", *names], zip(files, *shares.T, strict=True))
    figures = pleura.evaluate(table, folder).metrics["one_label"]
    assert (figures["accuracy"]["value"], figures["loss"]["value"]) == pytest.approx(
        ((shares.argmax(1) == truth).mean(), reference.log_loss(truth, shares))
    )
    table = write(
        tmp_path / "one.csv", ["path", "label", "p"], zip(files, truth < 2, shares[:, 0], strict=True)
    )
    metrics = pleura.evaluate(table, folder, rename={"Hole": "Spot"}).metrics
    assert values(metrics) == pytest.approx([reference.roc_auc_score(truth < 2, shares[:, 0])])


def test_names_are_never_matched_by_guess():
    paths = ["/d/test/covid/1.png", "/d/test/normal/1.png", "/d/test/normal/2.png", "/d/a.png", "/d/a.jpg"]

    def match(*names):
        return match_names(names, paths, Path("/runs/scores.csv"))

    assert match("/old/covid/1.png", "2.png", "a.jpg") == {
        "/old/covid/1.png": paths[0],
        "2.png": paths[2],
        "a.jpg": paths[4],
    }
    assert match("covid/2.png", "train/normal/2.png") == {}
    assert match("normal/2.png", "extra/2.png") == {"normal/2.png": paths[2]}
    for name in ("1.png", "a"):
        with pytest.raises(pleura.PleuraError, match=f"{name} could be /d/.* or /d/"):
            match(name)


@pytest.mark.parametrize("head", ["", "Unnamed: 0"])
@pytest.mark.parametrize("delimiter", ",;")
def test_an_unnamed_index_of_files_is_the_column_of_images(data, head, delimiter):
    rows = [[f"{row:03}.png", *SCORES[row]] for row in ROWS]
    lines = [[], [head, *CLASSES], *rows]
    table = write(data.parents[1] / "scores.csv", ["Scores of May"], lines, delimiter=delimiter)
    assert values(pleura.evaluate(table, data).metrics) == pytest.approx(AUROCS)


@pytest.mark.parametrize("form", ["tensor({})", "tensor([{}], device='cuda:0')", "np.float32({})", "[{}]"])
def test_numbers_may_be_written_as_python_prints_them(data, form):
    table = wide(data, scores=[[*map(form.format, row)] for row in SCORES])
    assert pleura.evaluate(table, data).scores.probabilities.tolist() == SCORES.tolist()


def test_a_list_of_several_numbers_is_no_score(data):
    with pytest.raises(pleura.PleuraError, match="line 2"):
        pleura.evaluate(wide(data, scores=[["[0.2, 0.8]", "[0.2 0.8]"]] * len(ROWS)), data)


def test_a_percent_sign_in_the_header_makes_probabilities(data):
    table = wide(data, heads=[f"{name} (%)" for name in CLASSES], scores=100 * SCORES)
    assert pleura.evaluate(table, data).scores.probabilities == pytest.approx(SCORES)
    with pytest.raises(pleura.PleuraError, match="none reaches 40"):
        pleura.evaluate(table, data, threshold=40)


@pytest.mark.parametrize(("predicted", "calls"), [(SCORES >= 0.3, SCORES >= 0.3), (TRUTH, SCORES >= 0.5)])
def test_predictions_beside_scores_are_their_calls_if_a_threshold_gives_them(data, predicted, calls):
    heads = [f"{name}_{kind}" for kind in ("prob", "pred") for name in CLASSES]
    cells = [[*SCORES[n], *predicted[n].astype(int)] for n in ROWS]
    cells[0][0] = ""
    positive = pleura.evaluate(wide(data, heads=heads, scores=cells), data).scores.positive
    assert positive[1:].tolist() == calls[1:].tolist()


def test_a_table_of_another_format_is_not_called_a_damaged_model(data):
    (table := data.with_name("results.jsonl")).write_text("{}")
    with pytest.raises(pleura.PleuraError, match="CSV, TSV or Excel"):
        pleura.evaluate(table, data)


def test_classes_with_a_handful_of_cases_are_named(data):
    sentences = population(pleura.evaluate(wide(data, rows=ROWS[:20]), data).metrics)
    assert "With under 5 cases, the intervals are too narrow for: Pleural_Thickening." in sentences
