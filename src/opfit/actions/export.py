"""`export helm`, `kustomize` and `olm`: a fitted release as the files of a directory."""

import os
import re
from dataclasses import dataclass

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.export.directory import Files, replace_directory
from opfit.results.findings import Finding, has_errors
from opfit.sources.load import as_source, source_kind
from opfit.sources.options import Manifests
from opfit.system.errors import InputError


@dataclass(frozen=True)
class Export:
    """`files` are by their paths in the directory. Unless it is `ok`, there are none."""

    files: Files
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)

    def write(self, directory: str) -> None:
        """The directory is replaced whole or not at all, and only if it is empty or an earlier export."""
        if not self.ok:
            raise InputError(f"{directory} is not written, because the export has errors")
        replace_directory(directory, self.files)


def export_helm(release: Release, out: str, *, version: str = "", crds_apart: bool = False) -> Export:
    """The chart is called after the release, or else after `out`, where an earlier export gives the last version."""
    from opfit.export.helm.chart import chart_files
    from opfit.export.helm.versions import FIRST_VERSION, with_new_version

    if version and not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+(?:[-+][0-9A-Za-z.+-]+)?", version):
        raise InputError(f"--version {version}: expected a version such as 1.2.3")
    fitted = render(release, complete=True)
    if has_errors(fitted.findings):
        return Export({}, fitted.findings)
    name = release.name or "-".join(re.findall("[a-z0-9]+", os.path.basename(os.path.abspath(out)).lower()))
    files, findings = chart_files(fitted, name[:53] or "operator", version or FIRST_VERSION, crds_apart=crds_apart)
    files, of_version = with_new_version(files, out, is_chosen=bool(version))
    return Export(files, release.profile.without_accepted([*fitted.findings, *findings, *of_version]))


def export_kustomize(release: Release) -> Export:
    from opfit.export.kustomize import kustomize_files

    fitted = render(release)
    return Export({} if has_errors(fitted.findings) else kustomize_files(fitted), fitted.findings)


def export_olm(release: Release, out: str) -> Export:
    from opfit.export.olm import NOT_A_BUNDLE, bundle_files

    fitted = render(release, complete=True)
    source, *others = map(as_source, release.sources)
    bundle = source.location if isinstance(source, Manifests) else ""
    if others or release.without_olm or source_kind(bundle) not in ("bundle", "directory"):
        raise InputError(NOT_A_BUNDLE)
    if os.path.join(os.path.realpath(out), "").startswith(os.path.join(os.path.realpath(bundle), "")):
        raise InputError(f"--out {out} is inside the bundle: choose a directory beside it")
    files = bundle_files(bundle, fitted)
    return Export({} if has_errors(fitted.findings) else files, fitted.findings)
