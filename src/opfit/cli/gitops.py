"""What `export flux` and `export argocd` share: their options, and where their files go."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from opfit.actions.export_gitops import ExportedFile, ExportedFiles, GitOpsOptions
from opfit.cli.options import FILE, Command, Fitting, namespace_option, profile_options, strict_option
from opfit.cli.output import emit, report
from opfit.system.files import write_file


def gitops_command(export: Callable[[Sequence[str], GitOpsOptions], ExportedFiles]) -> Command:
    @profile_options
    @click.argument("locations", metavar="FILE...", nargs=-1, required=True, type=FILE)
    @click.option("--chart", "charts", multiple=True, metavar="CHART", help="A chart. Default: from its repository.")
    @click.option("--repo", default="", metavar="URL", help="Get the chart from this repository instead.")
    @click.option("--chart-version", default="", metavar="VERSION", help="Default: the version in the files.")
    @click.option("--kube-version", default="", metavar="VERSION", help="The Kubernetes that the chart sees.")
    @click.option("--api-versions", multiple=True, metavar="GROUP/VERSION", help="An API that the chart sees.")
    @namespace_option("The release's namespace, if the files name none.")
    @click.option("--out", type=FILE, metavar="PATH", help="A file or a directory, which may be the one given.")
    @strict_option
    def command(locations: Sequence[str], fitting: Fitting, out: str | None, strict: bool, **options: Any) -> None:
        exported = export(locations, GitOpsOptions(profile=fitting.profile, recipes=fitting.recipes, **options))
        report(exported.findings, strict=strict)
        if not out or out == "-":
            emit(_stream(exported.files))
            return
        for path, text in _targets(exported.files, out, locations).items():
            write_file(path, text)

    return command


def _targets(files: list[ExportedFile], out: str, locations: Sequence[str]) -> dict[str, str]:
    edited = [file for file in files if file.has_releases]
    if os.path.isdir(out) or out.endswith("/"):
        # A file that is in that directory already, at any depth, is edited where it is.
        paths = [
            each.name if _is_inside(each.name, out) else os.path.join(out, os.path.basename(each.name))
            for each in edited
        ]
        if len(set(map(os.path.realpath, paths))) < len(paths) or any(file.name == "<stdin>" for file in edited):
            raise click.UsageError("the files need names that differ to go into one directory: give a file as --out")
        return {path: file.text for path, file in zip(paths, edited, strict=True)}
    if not any(_is_inside(out, location) and os.path.exists(out) for location in locations):
        return {out: _stream(files)}
    if len(edited) > 1 or not _is_inside(edited[0].name, out):
        raise click.UsageError(f"{out} is given, and would get the releases of other files: give a directory as --out")
    return {out: edited[0].text}


def _is_inside(path: str, holder: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(os.path.join(os.path.realpath(holder), ""))


def _stream(files: list[ExportedFile]) -> str:
    text = files[0].text
    for file in files[1:]:
        following = file.text.removeprefix("\ufeff")
        text = text.removesuffix("\n") + ("\n" if following.startswith("---") else "\n---\n") + following
    return text
