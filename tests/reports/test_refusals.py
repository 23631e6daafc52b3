"""What is said of inputs that were not scored."""

import cv2
import numpy as np
from imaging.made_files import save_series
from web.served import SMALL_MODEL

from pleura.inference.results import Result
from pleura.jobs.predict import write_report


def test_force_is_offered_only_where_it_scores(cli, tmp_path):
    save_series(tmp_path / "scan")
    cv2.imwrite(str(tmp_path / "blank.png"), np.zeros((64, 64), np.uint8))
    for name, model, helps in (
        ("scan", "ct-nodule", False),
        ("scan", "chest-xray", False),
        ("blank.png", "ct-nodule", False),
        ("blank.png", SMALL_MODEL, True),
    ):
        call = "predict", tmp_path / name, "--model", model
        status, _, messages = cli(*call)
        assert (status, "--force" in messages, cli(*call, "--force")[0] == 0) == (1, helps, helps)


def test_the_report_names_a_path_once(tmp_path):
    write_report(
        [("", Result("ward/a.png", "error", "m", reason="ward/a.png: the file is empty"))], {}, tmp_path
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("ward/a.png"), page.count(">the file is empty<")) == (1, 1)
