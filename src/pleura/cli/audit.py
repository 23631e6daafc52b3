"""`pleura audit`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from pleura.cli.options import Blank, DataArgument, Rename, Uncertain, UncertainAs, pairs
from pleura.progress import say
from pleura.wording import count, figure

EXAMPLES = 5


class Format(StrEnum):
    text = "text"
    json = "json"


def audit(
    data: DataArgument,
    form: Annotated[Format, typer.Option("--format", help="json lists every file.")] = Format.text,
    out: Annotated[Path | None, typer.Option(help="Also write audit.json and report.html here.")] = None,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """What is wrong with a data set: unusable files, copies, leaks and shortcuts."""
    from pleura.jobs import audit as job

    facts = job.audit(data, out=out, rename=pairs(rename), uncertain=uncertain, blank=blank).to_dict()
    if form == Format.json:
        print(json.dumps(facts, indent=1))
    else:
        _print_audit(facts)
    if out:
        say(f"Report: {out / 'report.html'}")
    elif form == Format.text:
        say("--out DIR adds a report with pictures; --format json lists every file.")
    raise typer.Exit(1 if facts["skipped"] else 0)


def _print_audit(facts: dict[str, Any]) -> None:
    from rich.table import Table
    from rich.text import Text

    from pleura.cli.figures import console

    terminal = console()
    patients = f", {count(facts['patients'], 'patient')} with ids" if facts["patients"] else ""
    terminal.print(f"{facts['data']}: {count(facts['images'], 'image')}{patients}", style="bold")
    if facts["classes"]:
        terminal.print(_class_table(facts))
    if facts["shortcuts"]:
        terminal.print("From: the AUROC of that cue alone, without the lungs. Chance is 0.50.\n", style="dim")

    findings = Table.grid(padding=(0, 2))
    findings.add_column(no_wrap=True)
    findings.add_column(overflow="fold")
    for finding in facts["findings"]:
        style = "bold red" if finding["severity"] == "problem" else "yellow"
        findings.add_row(Text(finding["severity"].capitalize(), style), finding["message"])
    terminal.print(findings if facts["findings"] else "Nothing was found.")

    lists = {
        "Unusable rows": [row["reason"] for row in facts["skipped"]],
        "Copies": [" = ".join([*paths[:3], "..."][: len(paths)]) for paths in facts["duplicates"]],
        "Odd images": [f"{row['path']}: {row['reason']}" for row in facts["odd_images"]],
    }
    for title, lines in lists.items():
        if lines:
            more = f", the first {EXAMPLES} of {len(lines):,}" if len(lines) > EXAMPLES else ""
            terminal.print(f"\n{title}{more}", style="bold")
            terminal.print("\n".join(f"  {line}" for line in lines[:EXAMPLES]), soft_wrap=True)


def _class_table(facts: dict[str, Any]) -> Any:
    from rich import box
    from rich.table import Column, Table

    shortcuts = facts["shortcuts"]
    masked = ["masked"] if any(counts["masked"] for counts in facts["classes"].values()) else []
    heads = ["images", *facts["splits"], *masked, *(f"from\n{shortcut['cue']}" for shortcut in shortcuts)]
    table = Table(
        Column("Class", overflow="fold"),
        *(Column(head.capitalize(), justify="right") for head in heads),
        box=box.SIMPLE,
        collapse_padding=True,
    )
    for name, counts in facts["classes"].items():
        numbers = (counts["images"], *counts["splits"].values(), *(counts[key] for key in masked))
        aurocs = (figure(shortcut["by_class"].get(name), 2) for shortcut in shortcuts)
        table.add_row(name, *(f"{number:,}" for number in numbers), *aurocs)
    table.add_section()
    totals = (f"{number:,}" for number in (facts["images"], *facts["splits"].values()))
    means = (figure(shortcut["auroc"], 2) for shortcut in shortcuts)
    table.add_row("All", *totals, *("" for _ in masked), *means, style="bold")
    return table
