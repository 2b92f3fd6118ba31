"""What `export flux` and `export argocd` share: their options, and where their files go."""

import functools
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from opfit.actions.export_gitops import ExportedFile
from opfit.cli.options import (
    FILE,
    Command,
    namespace_option,
    profile_options,
    strict_option,
    write_secrets_option,
)
from opfit.cli.output import counted, emit_json, finding_texts, say, tally
from opfit.output.secrets import refusals, secrets_in
from opfit.output.writer import Writer, writing
from opfit.repository.model import Declaration
from opfit.results.findings import Finding, has_errors


def gitops_options(command: Command) -> Command:
    """Adds the options that both commands have."""

    @profile_options
    @click.option("--chart", "charts", multiple=True, metavar="CHART", help="A chart. Default: from its repository.")
    @click.option("--repo", default="", metavar="URL", help="Get the chart from this repository instead.")
    @click.option("--chart-version", default="", metavar="VERSION", help="Default: the version in the files.")
    @click.option("--kube-version", default="", metavar="VERSION", help="The Kubernetes that the chart sees.")
    @click.option("--api-versions", multiple=True, metavar="GROUP/VERSION", help="An API that the chart sees.")
    @namespace_option("The release's namespace, if the files name none.")
    @click.option("--out", type=FILE, metavar="PATH", help="A file or a directory, which may be the one given.")
    @write_secrets_option
    @strict_option
    @functools.wraps(command)
    def with_options(**options: Any) -> Any:
        return command(**options)

    return with_options


def secret_findings(files: list[ExportedFile]) -> list[Finding]:
    """An error for each secret that the edits would add to these files."""
    known = {each.name: each.secret for each in files if each.secret and each.text != each.as_read}
    texts, before = {each.name: each.text for each in files}, {each.name: each.as_read for each in files}
    return refusals(secrets_in(texts, known, before))


@contextmanager
def writing_files(
    files: list[ExportedFile], out: str, locations: Sequence[str], write_secrets: bool
) -> Iterator[Writer]:
    """Writes the files to `out`, together with whatever the block gives the writer."""
    is_special = os.path.exists(out) and not (os.path.isfile(out) or os.path.isdir(out))
    root = "." if is_special else out if _is_directory(out) else os.path.dirname(os.path.realpath(out))
    with writing(root, write_secrets=write_secrets) as writer:
        for path, own in _targets(files, out, locations).items():
            is_in_place = os.path.realpath(path) == os.path.realpath(own[0].name)
            secret = next((each.secret for each in own if each.secret), None)
            writer.put_file(path, stream(own), as_read=own[0].as_read if is_in_place else None, secret=secret)
        yield writer


def _is_directory(out: str) -> bool:
    return os.path.isdir(out) or out.endswith("/")


def _targets(files: list[ExportedFile], out: str, locations: Sequence[str]) -> dict[str, list[ExportedFile]]:
    """The files that go into each path."""
    edited = [file for file in files if file.has_releases]
    if _is_directory(out):
        # A file that is in that directory already, at any depth, is edited where it is.
        paths = [
            each.name if _is_inside(each.name, out) else os.path.join(out, os.path.basename(each.name))
            for each in edited
        ]
        if len(set(map(os.path.realpath, paths))) < len(paths) or any(file.name == "<stdin>" for file in edited):
            raise click.UsageError("the files need names that differ to go into one directory: give a file as --out")
        return {path: [file] for path, file in zip(paths, edited, strict=True)}
    if not any(_is_inside(out, location) and os.path.exists(out) for location in locations):
        return {out: files}
    if len(edited) > 1 or not _is_inside(edited[0].name, out):
        raise click.UsageError(f"{out} is given, and would get the releases of other files: give a directory as --out")
    return {out: edited}


def _is_inside(path: str, holder: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(os.path.join(os.path.realpath(holder), ""))


def stream(files: list[ExportedFile]) -> str:
    """The files as one YAML stream."""
    text = files[0].text
    for file in files[1:]:
        following = file.text.removeprefix("\ufeff")
        text = text.removesuffix("\n") + ("\n" if following.startswith("---") else "\n---\n") + following
    return text


def conclude(
    releases: Mapping[Declaration, str],
    stale: list[str],
    findings: list[Finding],
    *,
    check: bool,
    output: str,
    out: str,
    edited: Iterable[str],
) -> None:
    """Prints the findings, how each release fared and what was written, and exits with 1 if the export failed.

    `stale` are the files that change, or would, and `edited` those of them that are the user's.
    """
    if output == "json":
        listed = [
            {"release": each.key, "file": each.file, "line": each.line, "status": status}
            for each, status in releases.items()
        ]
        is_written = bool(stale) and not (check or has_errors(findings))
        emit_json(
            {"releases": listed, "files": stale, "written": is_written, "findings": [e.as_json() for e in findings]}
        )
    else:
        for text in finding_texts(findings):
            say(text)
        statuses = ", ".join(f"{count} {status}" for status, count in sorted(Counter(releases.values()).items()))
        say(f"{counted(len(releases), 'release')} ({statuses}): {tally(findings)}")
        if has_errors(findings):
            say("nothing is written")
        elif not stale:
            say(f"{out} is up to date")
        elif check:
            say("\n  ".join([f"{out} is out of date; without --check, these would change:", *stale]))
        else:
            say("\n  ".join([f"{counted(len(stale), 'file')} changed", *(f"edited {each}" for each in edited)]))
    if has_errors(findings) or (check and stale):
        sys.exit(1)
