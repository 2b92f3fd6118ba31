import shutil
import sys
import textwrap
from typing import Any

import click

from opfit.actions.inspect import Description, inspect
from opfit.actions.release import Release
from opfit.cli.help import example
from opfit.cli.options import output_option, release_options
from opfit.cli.output import emit, emit_json, printable, report, table
from opfit.cli.terminal import STDOUT, STYLE_CODE, is_terminal, styled
from opfit.results.findings import listing

_TABLES = ("components", "images", "compiledImages", "prefixes", "leftAlone", "ports")


@click.command("inspect", epilog=example("opfit inspect operator.yaml"))
@release_options
@output_option("text", "json")
def command(release: Release, output: str) -> None:
    """List an operator's components, images and ports, and say what is not known of the pods that it creates.

    With a profile, it describes the fitted objects.
    """
    if release.is_repository:
        from opfit.cli import repository

        inspection = repository.inspect(release, output)
    else:
        inspection = inspect(release)
    report(inspection.findings)
    if output == "json":
        emit_json(inspection.description)
    else:
        # A program that reads the output gets each row on one line.
        width = shutil.get_terminal_size().columns if is_terminal(STDOUT) else sys.maxsize
        emit(
            "\n".join(filter(None, (_tables(inspection.description, width), _verdicts(inspection.description, width))))
        )


def _verdicts(found: Description, width: int) -> str:
    lines = []
    for each in found.get("verdicts", []):
        name = each["name"] if each["basis"] else each["object"] or each["name"]
        if "release" in each:
            name = f"{name} in {each['release']}"
        if each["covered"]:
            lines.append(f"{name}: covered, as {each['basis']}")
        else:
            lines.append(f"{name}: not covered" + (f"; {each['basis']}" if each["basis"] else ""))
        by_code: dict[str, list[str]] = {}
        for unknown in each["unknown"]:
            by_code.setdefault(unknown["code"], []).append(unknown["text"])
        lines += [f"  {code}: {listing(texts, 3)}" for code, texts in by_code.items()]
    wrapped = (each for line in ("VERDICT", *lines) for each in _wrapped(printable(line), width))
    return "".join(f"{line}\n" for line in wrapped) if lines else ""


def _tables(found: Description, width: int) -> str:
    found = {key: [] for key in _TABLES} | found

    def takes(each: dict[str, Any]) -> str:
        settings = "all settings" if each["workload"] else ", ".join(each["settings"]) or "no setting"
        return settings + (f" ({each['note']})" if each["note"] else "")

    sections: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("COMPONENT", "KIND", "NAMESPACE", "TAKES"): [
            (each["name"], each["kind"], each["namespace"] or "-", takes(each)) for each in found["components"]
        ],
        ("IMAGE", "OBJECT", "PATH"): [(each["reference"], each["object"], each["path"]) for each in found["images"]],
        ("COMPILED-IN IMAGE", "OBJECT", "RECIPE"): [
            (each["reference"], each["object"], each["recipe"]) for each in found["compiledImages"]
        ],
        ("PREFIX", "OBJECT", "PATH", "IMAGES UNDER IT"): [
            (each["prefix"], each["object"], each["path"], len(each["images"])) for each in found["prefixes"]
        ],
        ("LEFT ALONE", "OBJECT", "PATH"): [(each["text"], each["object"], each["path"]) for each in found["leftAlone"]],
        ("PORT", "NAME", "COMPONENT", "SITES", "MOVES"): [
            (p["port"], p["name"] or "-", p["component"], len(p["sites"]), "yes" if p["movable"] else "needs an arg")
            for p in found["ports"]
        ],
    }
    tables = []
    for key, (header, rows) in zip(_TABLES, sections.items(), strict=True):
        if rows and "releases" in found:
            header, rows = ("RELEASE", *header), [(e["release"], *row) for e, row in zip(found[key], rows, strict=True)]
        if rows:
            tables.append(_folded(header, rows, width))
    return "\n".join(tables) or "No components or images.\n"


def _folded(header: tuple[str, ...], rows: list[tuple[object, ...]], width: int) -> str:
    """A table whose last columns go below their row, indented, where they would not fit in the width."""
    for count in range(len(header), 0, -1):
        heading, *lines = table(header[:count], (row[:count] for row in rows)).splitlines()
        if max(map(len, [STYLE_CODE.sub("", heading), *lines])) <= width:
            break
    folded = []
    for line, row in zip([heading, *lines], [header, *rows], strict=True):
        rest = printable("  ".join(map(str, row[count:])))
        folded += [line, *(styled(each, "dim") for each in _wrapped(f"    {rest}", width))]
    return "".join(f"{line}\n" for line in folded)


def _wrapped(line: str, width: int) -> list[str]:
    """A line broken between its words. A name or a path stays whole, so that it can be copied."""
    indent = " " * 4
    return textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
