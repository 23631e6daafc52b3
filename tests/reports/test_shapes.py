"""Nodules, slice scores, outlines and similar cases, in the terminal, the tables and the report."""

import csv
import gc
import json
import re
import weakref
from base64 import b64decode
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from drawn_scans import Nodule, body_scan, save_dicom
from imaging.made_files import FILM
from reports.made_results import (
    CARD,
    DIAMETER,
    TRIANGLE,
    ball_scan,
    film_result,
    finding,
    nodule_result,
    sliced_result,
)

from pleura.cli.findings import print_brief, print_in_full
from pleura.inference.results import Outline, Result, SimilarCase
from pleura.jobs.predict import Job, write_report
from pleura.jobs.shards import Shard
from pleura.reports.nodule_pictures import CLOSE_UP_SIDE, LEAST_FIELD_MM, close_up, locator
from pleura.reports.nodules import nodules
from pleura.reports.overlays import BOX_COLOUR


def written(folder, *scored):
    """The page, and the rows of results.csv."""
    write_report(scored, {result.model: CARD for _, result in scored}, folder)
    return (folder / "report.html").read_text(encoding="utf-8"), table(folder / "results.csv")


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def jpegs(page):
    found = re.findall(r'data:image/jpeg;base64,([^"]+)', page)
    return [cv2.imdecode(np.frombuffer(b64decode(each), np.uint8), cv2.IMREAD_GRAYSCALE) for each in found]


def test_nodules_are_listed_alike_everywhere(tmp_path, capsys):
    print_in_full(nodule_result())
    print_brief(nodule_result())
    output = capsys.readouterr().out
    assert re.search(r"1 +8 +24, -7, -10 +15.2 mm +90% +25%\n +2 +2 .* below the threshold\n", output)
    page, _ = written(tmp_path, (ball_scan(), nodule_result()))
    for text in (output, page):
        assert "Nodule 1: 15.2 mm on slice 8, score 90%, malignancy 25%" in text
        assert "Candidate 2: 3.0 mm on slice 2" in text
    first, second = table(tmp_path / "nodules.csv")
    figures = [first[key] for key in ("slice", "x_mm", "y_mm", "z_mm", "diameter_mm", "score", "malignancy")]
    assert list(map(float, figures)) == [8, 23.75, -7, -10, 15.2, 0.9, 0.25]
    assert (first["positive"], second["positive"]) == ("True", "False")
    assert len(jpegs(page)) == 1 + len(list(tmp_path.glob("overlays/*.jpg"))) == 3


def test_a_scan_without_nodules_says_so(tmp_path, capsys):
    clear = replace(nodule_result(), findings=[finding("nodule", 0.1), finding("malignant", 0.0)])
    print_in_full(clear)
    page, _ = written(tmp_path, (ball_scan(), clear))
    assert all("No nodule reached the threshold" in text for text in (page, capsys.readouterr().out))
    assert not (tmp_path / "nodules.csv").exists()


@pytest.mark.parametrize("axis", range(3))
def test_a_ball_is_round_centred_and_to_scale_in_each_plane(axis):
    picture = close_up(ball_scan(), nodules(nodule_result())[0], axis)[40:-40, 40:-40, 0]
    left, top, width, height = cv2.boundingRect(np.uint8(picture > 160))
    zoom = CLOSE_UP_SIDE / LEAST_FIELD_MM
    assert (width / zoom, height / zoom) == pytest.approx(
        (DIAMETER, DIAMETER), abs=2.5
    )  # a slice's thickness
    assert (left + width / 2, top + height / 2) == pytest.approx((len(picture) / 2,) * 2, abs=1)


def test_close_ups_have_the_head_up_and_the_right_or_front_on_the_left():
    scan = ball_scan()
    scan.hu[:] = -900
    scan.hu[9:, :27, :46] = 100  # towards the head, the front and the right of the nodule
    for axis in (1, 2):
        picture = close_up(scan, nodules(nodule_result())[0], axis)[..., 0]
        assert (picture[[100, 156]][:, [100, 156]] > 160).tolist() == [[True, False], [False, False]]


def test_the_locator_rings_the_ball_at_true_proportions():
    picture = locator(ball_scan(), nodules(nodule_result())[:1], 480)
    assert picture.shape == (300, 480, 3)  # 30 by 48 mm
    ball = np.argwhere(picture[40:].min(axis=2) > 200).mean(axis=0)
    assert picture[87, 341].min() > 200  # 3.5 slices from the top and 45.5 columns from the left
    assert ball[1] == pytest.approx(341, abs=3)
    assert np.flatnonzero((picture[87] == BOX_COLOUR).all(axis=1))[0] == pytest.approx(341 - 116, abs=3)


def test_an_outline_goes_to_the_nodule_that_holds_it():
    inside = [(40, 20), (50, 20), (45, 35)]
    outlines = [Outline(inside, 7), Outline([(1, 1), (5, 1), (3, 4)], 8), Outline(inside, 8)]
    assert [nodule.outline for nodule in nodules(nodule_result(outlines=outlines))] == [outlines[2], None]


def test_each_finding_of_a_series_lies_on_its_own_slice(tmp_path, capsys):
    print_in_full(sliced_result())
    output = capsys.readouterr().out
    assert "21x31 at 35,11 on slice 8" in output
    assert "lung_cancer  ▂▂▂▂▂▂▂▇▄▂▂  key slice 8" in output
    page, (normal, cancer) = written(tmp_path, (ball_scan(), sliced_result()))
    assert [picture[26, 45] > 200 for picture in jpegs(page)] == [True, False]
    assert re.findall(r'<rect x="(\d+)" y="(\d+)" width="1" [^>]*"key"', page) == [("8", "19"), ("1", "10")]
    assert page.count('width="1" ') == 2 * 11
    assert (normal["slice"], cancer["slice"], cancer["slices"]) == ("1", "8", "12")
    assert json.loads(cancer["slice_probabilities"]) == sliced_result()["lung_cancer"].slice_probabilities
    [overlay] = tmp_path.glob("overlays/*lung_cancer.jpg")
    assert cv2.imread(str(overlay))[26, 45].max() > 200


def test_a_lesion_is_outlined(tmp_path, capsys):
    result = film_result(outlines=[TRIANGLE])
    print_in_full(result)
    assert "41x51 at 60,70" in capsys.readouterr().out
    page, rows = written(tmp_path, (FILM, result))
    assert 'points="60,70 100,70 60,120"' in page
    assert json.loads(rows[0]["outlines"]) == [{"points": [[60, 70], [100, 70], [60, 120]], "slice": None}]
    picture = cv2.imread(str(next(tmp_path.glob("overlays/*Effusion.jpg")))).astype(int)
    greenness = (picture[..., 1] - picture[..., 0])[200:230, 210:270].mean(axis=1)
    assert picture.shape == (450, 360, 3)
    assert 200 + greenness.argmax() == pytest.approx(3 * 70 + 1, abs=1)


def test_similar_cases_are_pictured_where_they_can_be_read(tmp_path, capsys):
    cv2.imwrite(str(tmp_path / "case.png"), FILM[:60])
    cases = [
        SimilarCase("<covid>", 0.987, str(tmp_path / "case.png")),
        SimilarCase("normal", 0.9, str(tmp_path / "gone.png")),
        SimilarCase("normal", 0.8),
    ]
    print_in_full(film_result(similar=cases))
    assert re.search(r"0.987 +<covid> .*case.png\n.*\n +0.800 +normal\n", capsys.readouterr().out)
    page, rows = written(tmp_path / "out", (FILM, film_result(similar=cases)))
    assert [picture.shape for picture in jpegs(page)] == [(150, 120), (60, 120)]
    assert re.findall("<figcaption>(.*?)<br>", page) == ["&lt;covid&gt;", "normal", "normal"]
    assert [SimilarCase(**case) for case in json.loads(rows[0]["similar"])] == cases


def test_the_report_has_the_card_of_each_model_that_answered_and_no_other(tmp_path):
    refused = Result("leg", "refused", "unused", reason="A leg.")
    page, _ = written(tmp_path, (FILM, film_result()), ("absent", refused), (ball_scan(), nodule_result()))
    assert re.findall("How far to trust (.*)<", page) == ["films", "balls"]
    assert (page.count("Balls only."), page.count("Cases found")) == (2, 1)


def test_no_volume_is_kept_once_it_is_drawn(tmp_path):
    made = []

    def examine(source, boxes, force):
        volume = ball_scan()
        made.append(weakref.ref(volume.hu))
        return [nodule_result, sliced_result][source % 2](), volume

    model = SimpleNamespace(card=CARD, examine=examine, answerer_of=lambda _: model, precision="f32")
    model.file = SimpleNamespace(checksum="")
    with Job(model, range(6), tmp_path).run(Shard()) as results:
        for _ in range(6):  # but the report is not yet written
            next(results)
        gc.collect()
        assert [volume() for volume in made] == [None] * 6


def test_one_call_gives_films_and_scans_each_to_their_own_model(tmp_path, sample, cli):
    save_dicom(tmp_path / "ct", body_scan([Nodule((40, 30, -85), 14)], span=(20, 60), pixel=1.2))
    status, output, messages = cli(
        "predict", tmp_path / "ct", sample("RG1_UNCR.dcm"), "--out", tmp_path / "out"
    )
    assert status == 0
    assert re.findall(r"model (.*)\)", output) == ["ct-nodule", "chest-xray"]
    assert re.findall("(.*) does not assess", messages) == ["chest-xray"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert re.findall("How far to trust (.*)<", page) == ["ct-nodule", "chest-xray"]
    best = table(tmp_path / "out/nodules.csv")[0]
    assert [float(best[f"{axis}_mm"]) for axis in "zyx"] == pytest.approx([40, 30, -85], abs=3)
    assert "does not assess" not in cli("predict", tmp_path / "ct")[2]
