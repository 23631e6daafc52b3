from dataclasses import replace

import numpy as np
import phantoms
import pytest

import pleura
from pleura.evaluation.focus import focus_of
from pleura.imaging.canvas import Rect
from pleura.inference.box_rules import PART, BoxRule, BoxRules
from pleura.inference.heatmaps import TIGHT, HeatMap, Sizing
from pleura.inference.loading import ready


def hits(boxes, iou="0.5"):
    return boxes["iou"][iou]["top_box"]["mean"]["value"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its readers draw boxes twice as wide as the lesions."""
    table = phantoms.write_table(tmp_path_factory.mktemp("site"), images=100, seed=7, prefix="site")
    header, *rows = (line.split(",") for line in table.read_text().splitlines())
    wide = [[*row[:3], str(int(row[3]) - 12), row[4], "50", row[6]] if row[3] else row for row in rows]
    table.write_text("\n".join(",".join(row) for row in [header, *wide]))
    return table


@pytest.fixture(scope="module")
def fitted(trained, site, tmp_path_factory):
    return pleura.calibrate_boxes(trained.folder, site, out=tmp_path_factory.mktemp("fitted") / "m.pleura")


def test_a_rule_moves_the_level_and_resizes_about_the_centre():
    ridge = (1 - np.abs(np.linspace(-1, 1, 101))).astype(np.float32)
    heatmap = HeatMap(np.minimum.outer(ridge, ridge), Rect(0, 0, 1000, 1000), 1000, 1000)
    top = BoxRule(level=0.5)(heatmap).boxes()[0]
    assert (top.level, top[:4]) == (TIGHT, pytest.approx((250, 250, 500, 500), abs=15))
    top = BoxRule(level=0.5, sizing=Sizing(0, 0.2, 3))(heatmap).boxes()[0]
    assert top[:4] == pytest.approx((400, 0, 200, 1000), abs=3)


def test_a_focus_steers_the_box_but_hides_no_heat_and_turns_with_the_film():
    maps, labels = np.zeros((2, 1, 20, 20), np.float32), np.array([[1], [0]], np.float32)
    maps[:, 0, 1:4, 1:4] = 1.5  # a marker, in both
    maps[0, 0, 12:16, 3:7] = 1
    [focus] = focus_of(maps, labels, mirrored=False)
    for turns, corner in enumerate([(30, 120), (120, 130)]):
        heatmap = HeatMap(np.rot90(maps[0, 0], turns).copy(), Rect(0, 0, 200, 200), 200, 200, turns)
        ruled = BoxRule(level=0.5)(heatmap, focus)
        assert all(box[:4] == pytest.approx((*corner, 40, 40), abs=10) for box in ruled.boxes())
        assert len(ruled.boxes()) == 2
        assert (ruled.pixels() == heatmap.pixels()).all()


def test_rules_learn_the_readers_boxes_and_leave_the_scores(trained, fitted, site):
    assert hits(fitted.metrics["after"]) > hits(fitted.metrics["before"]) + 0.2
    [old], [new] = (
        model.predict(site.with_name("0.png"), boxes="all") for model in (trained.model, fitted.model)
    )
    assert [one.probability for one in old.findings] == [one.probability for one in new.findings]
    box = new["Spot"].boxes[0]
    assert box.width > 1.4 * box.height
    assert "cross-fitted" in fitted.model.card["limits"][-1]
    assert "boxes" not in fitted.model.card["test"]


def test_evaluate_measures_a_patient_by_rules_that_never_saw_them(fitted, site, tmp_path):
    assert hits(pleura.evaluate(fitted.model.file.path, site).metrics["boxes"]) == hits(
        fitted.metrics["after"]
    )
    rules, file = fitted.model.box_rules, fitted.model.file
    assert len({str(fold) for fold in [rules.rules, *rules.folds]}) > 2
    specks = dict.fromkeys(rules.rules, BoxRule(sizing=Sizing(0, 0.01, 0.01)))
    spoilt = ready(replace(file, parts={PART: replace(rules, rules=specks).to_bytes()}))
    assert hits(pleura.evaluate(spoilt, site).metrics["boxes"]) == hits(fitted.metrics["after"])
    others = phantoms.write_table(tmp_path, images=20, seed=8, prefix="other")
    assert hits(pleura.evaluate(spoilt, others).metrics["boxes"], "0.1") == 0


def test_results_with_rules_go_through_a_report(fitted, site, tmp_path):
    [result] = pleura.report(fitted.model, site.with_name("0.png"), out=tmp_path, boxes="all")
    assert all(type(value) is int for value in result["Spot"].boxes[0][:4])
    assert BoxRules.from_bytes(fitted.model.box_rules.to_bytes()) == fitted.model.box_rules


def test_too_few_boxes_are_refused_with_the_cause(trained, cli, tmp_path):
    few = phantoms.write_table(tmp_path, images=12, seed=9, prefix="few")
    status, _, message = cli("calibrate", trained.folder, few, "--boxes", "--out", tmp_path / "m.pleura")
    assert (status, "15 patients" in message, (tmp_path / "m.pleura").exists()) == (2, True, False)
