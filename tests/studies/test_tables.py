import csv
import json

from pleura.evaluation.bootstrap import Estimate
from pleura.reports.study_table import Table, write_table


def test_the_table_has_the_same_figures_in_each_form_and_text_stays_text(tmp_path):
    rows = [
        {"Model": "=a_b|c\n<i>", "AUROC": Estimate(0.8125, 0.7, 0.9), "DeLong p": None, "Empty": None},
        {"Model": r"[50%] & \input{x}", "AUROC": 0.5, "DeLong p": 1e-9},
    ]
    write_table(tmp_path, Table(rows, stressed=[1]))
    with (tmp_path / "table.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["Model", "AUROC", "AUROC low", "AUROC high", "DeLong p"],
            ["'=a_b|c\n<i>", "0.8125", "0.7", "0.9", ""],
            [r"[50%] & \input{x}", "0.5", "", "", "1e-09"],
        ]
    assert (tmp_path / "table.md").read_text().splitlines() == [
        "| Model | AUROC | DeLong p |",
        "| --- | ---: | ---: |",
        r"| =a\_b\|c \<i\> | 0.812 (0.700 to 0.900) |  |",
        r"| **\[50%\] \& \\input{x}** | **0.500** | **\<0.001** |",
    ]
    assert (tmp_path / "table.tex").read_text().splitlines()[4:6] == [
        r"=a\_b\textbar{}c \textless{}i\textgreater{} & 0.812 (0.700 to 0.900) &  \\",
        r"\textbf{{[}50\%{]} \& \textbackslash{}input\{x\}} & \textbf{0.500} & \textbf{\textless{}0.001} \\",
    ]


def test_the_command_prints_its_table_and_writes_a_page_with_plots(cli, pictures, ridge, tmp_path):
    data = pictures(35, images=80, names=("<b>$ill$[red]", "normal"))
    (data.parent / "3.png").write_bytes(b"no picture")
    settings = [part for key, value in ridge.settings.items() for part in ("--set", f"{key}={value}")]
    status, shown, said = cli(
        "study", "cv", data, "--out", tmp_path, "--folds", 2, "--recipe", "znet", *settings
    )
    results, page = (
        json.loads((tmp_path / "results.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert (status, len(results["skipped"])) == (1, 1)
    assert "Trial 2 of 2, fold 2 of 2" in said
    assert f"{results['table'][2]['AUROC']:.3f}" in shown
    assert f"{results['table'][2]['AUROC']:.3f}" in page
    assert page.count("data:image/svg+xml") == 2
    assert "&lt;b&gt;$ill$[red]" in (tmp_path / "plots" / "classes.svg").read_text()
