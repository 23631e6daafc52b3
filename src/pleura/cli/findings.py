"""Results on the terminal. Plain lines, since laying out a Rich table takes as long as scoring a film."""

import sys
from collections.abc import Iterator

import typer

from pleura.inference.results import MOST_SIMILAR, Finding, Result
from pleura.reports.nodules import HEADINGS, nodules, seeks_nodules
from pleura.wording import count, percent

BARS = "▁▂▃▄▅▆▇█"
MOST_BARS = 60


def print_in_full(result: Result) -> None:
    if result.status != "ok":
        return print_brief(result)
    width = max(len("Finding"), *(len(finding.name) for finding in result.findings))
    size = " x ".join(str(length) for length in (result.width, result.height, result.slices) if length)
    _line(f"{result.path}  ({size}, model {result.model})", bold=True)
    if result.note:
        _line(f"  {result.note}", fg="yellow")
    _line(f"  {'Finding':{width}} Probability  Threshold  {'Decision':12}  Top box", dim=True)
    findings = sorted(result.findings, key=lambda f: (not f.positive, not f.reliable, -f.probability))
    for finding in findings:
        colour = "red" if finding.positive else None
        _line(f"  {finding.name:{width}} {_columns(finding)}".rstrip(), fg=colour, dim=not finding.reliable)
    if seeks_nodules(result):
        _print_nodules(result)
    else:
        _print_block("Outlined", _outlines(result))
    _print_block("Probability by slice, from the feet to the head", _charts(findings, width))
    _print_block("Nearest training cases, by similarity", _similar(result))
    return _line("")


def print_brief(result: Result) -> None:
    if result.status != "ok":
        reason = (result.reason or "").removeprefix(f"{result.path}: ")
        return _line(f"{result.path}  {result.status}: {reason}", fg="yellow")
    found = ", ".join(f"{finding.name} {percent(finding.probability)}" for finding in result.positives)
    nothing = "nothing positive" if any(finding.reliable for finding in result.findings) else "not assessed"
    note = f"  ({result.note})" if result.note else ""
    _line(f"{result.path}  {found or nothing}{note}")
    for nodule in nodules(result):
        _line(f"  {nodule.summary}")
    return None


def _columns(finding: Finding) -> str:
    box = "{2}x{3} at {0},{1}".format(*finding.boxes[0]) if finding.boxes else ""
    if box and (index := getattr(finding.boxes[0], "slice", None)) is not None:
        box += f" on slice {index}"
    figures = f"{percent(finding.probability):>11}  {percent(finding.threshold):>9}"
    return f"{figures if finding.reliable else ' ' * len(figures)}  {finding.decision:12}  {box}"


def _print_nodules(result: Result) -> None:
    _line("")
    if not (found := nodules(result)):
        return _line("  No nodule reached the threshold.")
    rows = [HEADINGS, *(nodule.cells for nodule in found)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *lines = ("  " + "  ".join(map(str.rjust, row, widths)) for row in rows)
    _line(heading, dim=True)
    for nodule, line in zip(found, lines, strict=True):
        _line(line if nodule.positive else f"{line}  below the threshold", dim=not nodule.positive)
    return None


def _print_block(heading: str, lines: Iterator[str]) -> None:
    for number, line in enumerate(lines):
        if not number:
            _line("")
            _line(f"  {heading}", dim=True)
        _line(f"  {line}")


def _outlines(result: Result) -> Iterator[str]:
    if result.slices and result.outlines:
        yield f"on {count(len({outline.slice for outline in result.outlines}), 'slice')}"
        return
    for outline in result.outlines:
        xs, ys = zip(*outline.points, strict=True)
        yield f"{max(xs) - min(xs) + 1}x{max(ys) - min(ys) + 1} at {min(xs)},{min(ys)}"


def _charts(findings: list[Finding], width: int) -> Iterator[str]:
    """Each bar is the highest of its slices, so that no peak is lost; a gap where none was scored."""
    bars = BARS if (sys.stdout.encoding or "").lower().startswith("utf") else "_.:-=+*#"
    for finding in findings:
        if finding.reliable and (shares := finding.slice_probabilities):
            step = -(-len(shares) // MOST_BARS)
            runs = (shares[start : start + step] for start in range(0, len(shares), step))
            peaks = (max((share for share in run if share is not None), default=None) for run in runs)
            chart = "".join(" " if peak is None else bars[round(peak * (len(bars) - 1))] for peak in peaks)
            yield f"{finding.name:{width}} {chart}  key slice {finding.slice}"


def _similar(result: Result) -> Iterator[str]:
    cases = result.similar[:MOST_SIMILAR]
    for case in cases:
        width = max(len(each.label) for each in cases)
        yield f"{case.similarity:.3f}  {case.label:{width}}  {case.path or ''}".rstrip()


def _line(text: str, *, fg: str | None = None, bold: bool = False, dim: bool = False) -> None:
    printable = "".join(
        letter if letter.isprintable() else "?" for letter in text
    )  # file names can hold anything
    typer.secho(printable, sys.stdout, fg=fg, bold=bold or None, dim=dim or None)
