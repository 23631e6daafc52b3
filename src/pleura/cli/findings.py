"""Results on the terminal. Plain lines, since laying out a Rich table takes as long as scoring a film."""

import sys

import typer

from pleura.inference.results import Finding, Result
from pleura.wording import percent


def print_in_full(result: Result) -> None:
    if result.status != "ok":
        return print_brief(result)
    width = max(len("Finding"), *(len(finding.name) for finding in result.findings))
    _line(f"{result.path}  ({result.width} x {result.height}, model {result.model})", bold=True)
    if result.note:
        _line(f"  {result.note}", fg="yellow")
    _line(f"  {'Finding':{width}} Probability  Threshold  {'Decision':12}  Top box", dim=True)
    for finding in sorted(result.findings, key=lambda f: (not f.positive, not f.reliable, -f.probability)):
        colour = "red" if finding.positive else None
        _line(f"  {finding.name:{width}} {_columns(finding)}".rstrip(), fg=colour, dim=not finding.reliable)
    return _line("")


def print_brief(result: Result) -> None:
    if result.status != "ok":
        reason = (result.reason or "").removeprefix(f"{result.path}: ")
        return _line(f"{result.path}  {result.status}: {reason}", fg="yellow")
    found = ", ".join(f"{finding.name} {percent(finding.probability)}" for finding in result.positives)
    nothing = "nothing positive" if any(finding.reliable for finding in result.findings) else "not assessed"
    note = f"  ({result.note})" if result.note else ""
    return _line(f"{result.path}  {found or nothing}{note}")


def _columns(finding: Finding) -> str:
    box = "{2}x{3} at {0},{1}".format(*finding.boxes[0]) if finding.boxes else ""
    figures = f"{percent(finding.probability):>11}  {percent(finding.threshold):>9}"
    return f"{figures if finding.reliable else ' ' * len(figures)}  {finding.decision:12}  {box}"


def _line(text: str, *, fg: str | None = None, bold: bool = False, dim: bool = False) -> None:
    printable = "".join(
        letter if letter.isprintable() else "?" for letter in text
    )  # file names can hold anything
    typer.secho(printable, sys.stdout, fg=fg, bold=bold or None, dim=dim or None)
