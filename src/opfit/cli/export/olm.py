import os

import click

from opfit.actions.release import Release
from opfit.cli.export import out_option, write_directory
from opfit.cli.options import release_options, strict_option
from opfit.cli.output import report
from opfit.export.olm import NOT_A_BUNDLE, bundle_files
from opfit.sources.load import source_kind
from opfit.sources.options import Manifests
from opfit.system.errors import InputError


@click.command("olm")
@release_options
@out_option
@strict_option
def command(release: Release, out: str, strict: bool) -> None:
    """Write a bundle with its ClusterServiceVersion fitted, and its relatedImages complete."""
    source, *others = release.sources
    bundle = source.location if isinstance(source, Manifests) else ""
    resources = release.load()
    if others or release.without_olm or source_kind(bundle) not in ("bundle", "directory"):
        raise InputError(NOT_A_BUNDLE)
    if os.path.join(os.path.realpath(out), "").startswith(os.path.join(os.path.realpath(bundle), "")):
        raise InputError(f"--out {out} is inside the bundle: choose a directory beside it")
    fitted = release.fit(resources, complete=True)
    files = bundle_files(bundle, fitted)
    report(fitted.findings, strict=strict)
    write_directory(out, files)
