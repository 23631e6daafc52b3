"""What a study ends in: one table, plots and a page."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pleura.evaluation.bootstrap import Estimate
from pleura.reports.study_table import Table, write_table
from pleura.storage import replacing, write_json

STUDY_FILES = ("table.csv", "table.md", "table.tex", "results.json", "report.html", "plots")


class Panel(NamedTuple):
    title: str
    labels: list[str]
    series: dict[str, list[Estimate]]
    """By name, an estimate for each label."""
    reference: float | None = None
    """A value to draw a line at."""


class Plot(NamedTuple):
    title: str
    caption: str
    panels: list[Panel]
    curves: str = ""
    """The figure to draw as curves over the labels. Otherwise each label gets a line of dots."""


@dataclass(frozen=True)
class Study:
    folder: Path
    title: str
    table: Table = field(repr=False)
    notes: list[str] = field(repr=False)
    """Sentences on what the figures are of, and how to read them."""
    results: dict[str, Any] = field(repr=False)
    """What results.json holds."""
    tiles: dict[str, Estimate] = field(repr=False)
    """The figures that answer the study's question."""
    plots: dict[str, Plot] = field(repr=False)


def write_study(study: Study) -> None:
    from pleura.reports.page import data_uri, write_page
    from pleura.reports.study_plots import draw

    write_table(study.folder, study.table)
    write_json(study.folder / "results.json", study.results)
    drawn = {name: draw(plot) for name, plot in study.plots.items()}
    (study.folder / "plots").mkdir(exist_ok=True)
    for name, svg in drawn.items():
        with replacing(study.folder / "plots" / f"{name}.svg") as partial:
            partial.write_bytes(svg)
    pictures = {name: data_uri(svg, "image/svg+xml") for name, svg in drawn.items()}
    write_page(study.folder / "report.html", "study.html", study=study, pictures=pictures)
