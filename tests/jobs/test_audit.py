import csv
import json

import numpy as np
import pytest
import typer
from made_scans import film, films_of, saved
from typer.testing import CliRunner

from pleura.cli.audit import audit as command
from pleura.datasets.checks.oddities import find_oddities
from pleura.errors import PleuraError
from pleura.jobs.audit import audit

MARKUP = "[bold]<i>tb"


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)))


def messages(result):
    return "\n".join(finding.message for finding in result.findings)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """One source a class, a patient and a picture in two splits, a missing and an empty file."""
    folder = tmp_path_factory.mktemp("data")
    paths = saved(folder, [*map(film, range(60)), film(0)[6:, :-6]])
    rows = [
        [path, (MARKUP, "normal")[i % 2], f"p{i}", ("east", "west")[i % 2], "train" if i < 48 else "test"]
        for i, path in enumerate(paths[:60])
    ]
    rows[59][2] = "p1"
    (folder / "empty.png").touch()
    rows += [
        [path, "normal", f"q{i}", "west", "test"]
        for i, path in enumerate([paths[60], "gone.png", "empty.png"])
    ]
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path", "label", "patient", "source", "split"], *rows])
    return folder / "labels.csv"


def test_every_planted_fault_is_reported(table, tmp_path):
    result = audit(table, out=tmp_path / "out")
    facts = json.loads((tmp_path / "out" / "audit.json").read_text(encoding="utf-8"))
    assert facts == result.to_dict()
    assert facts["classes"]["normal"] == {"images": 31, "masked": 0, "splits": {"train": 24, "test": 7}}
    assert sorted(row["path"][-8:] for row in facts["skipped"]) == ["gone.png", "mpty.png"]
    assert facts["patients_in_two_splits"] == ["p1"]
    pair = [[str(table.with_name("0.png")), str(table.with_name("60.png"))]]
    for kind in ("", "_with_conflicting_labels", "_across_splits", "_across_sources", "_across_patients"):
        assert facts[f"duplicates{kind}"] == pair
        assert f"duplicates{kind}" in [finding.kind for finding in result.findings]
    assert (facts["shortcuts"][0]["cue"], facts["shortcuts"][0]["auroc"]) == ("source", 1)
    assert f"All images of {MARKUP} come from one source, east" in messages(result)
    assert "normal (24)" in messages(result)

    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 2
    assert "&lt;i&gt;tb" in page
    assert "<i>" not in page


def test_the_command_keeps_labels_as_text_and_exits_1_for_unusable_rows(table):
    shown = run(table)
    assert shown.exit_code == 1
    assert MARKUP in shown.stdout
    assert "gone.png" in shown.stdout
    assert json.loads(run(table, "--format", "json").stdout)["images"] == 61


def test_a_clean_set_has_no_problem(tmp_path):
    for name, seeds in (("normal", range(30)), ("sick", range(30, 60))):
        saved(tmp_path / name, map(film, seeds))
    assert [finding.kind for finding in audit(tmp_path).findings] == ["no_patient_ids"]
    assert run(tmp_path).exit_code == 0


def test_a_folder_without_labels(tmp_path):
    paths = saved(tmp_path / "images", [film(0), film(1), film(0)])
    facts = audit(tmp_path / "images", out=tmp_path / "out").to_dict()
    assert (facts["duplicates"], facts["classes"], facts["shortcuts"]) == ([paths[::2]], {}, [])


def test_wrong_calls_are_refused(table, tmp_path):
    with pytest.raises(PleuraError, match="no images"):
        audit(tmp_path)
    (tmp_path / "report.html").touch()
    with pytest.raises(FileExistsError):
        audit(table, out=tmp_path)


def test_odd_images_are_named(tmp_path):
    odd = {
        "blank": np.full((256, 256), 90, np.uint8),
        "far smaller than the rest": film(50)[::8, ::8],
        "unusually long and narrow": film(51)[::4],
        "looks like a negative": 255 - film(52),
        "looks turned to the left": np.rot90(film(53)),
        "unlike the other images": np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8),
    }
    found = find_oddities(films_of(saved(tmp_path, [*odd.values(), *map(film, range(40))])))
    assert found == list(enumerate(odd))


def test_the_traps_of_a_real_pooled_table(real_data):
    said = messages(audit(real_data / "four-class.csv"))
    assert "Source alone largely gives away the labels" in said
    assert "All images of lung_cancer come from one modality, ct" in said
    assert "neighbouring slices" in said


def test_the_traps_of_the_nih_sample(real_data):
    result = audit(real_data / "nih")
    for trap in ("test split is sicker", "Hernia (22)", "All boxes, on 440 images, are in the test split"):
        assert trap in messages(result)
    assert not any(
        result.spans("patient", rows) for rows in result.duplicates.copies + result.duplicates.neighbours
    )
