"""A bundle with its ClusterServiceVersion fitted, and every image listed in `relatedImages`."""

import os
import re
from itertools import groupby
from pathlib import Path

from opfit.data.paths import assign, lookup
from opfit.fitting import Fitted
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.resource import Resource
from opfit.objects.writer import write_resources
from opfit.output.names import file_names, unique
from opfit.output.record import RECORD, Files
from opfit.system.errors import InputError
from opfit.system.files import reason_of

NOT_A_BUNDLE = "export olm takes one bundle: a directory with manifests/ and metadata/, or with a ClusterServiceVersion"


def bundle_files(directory: str, fitted: Fitted) -> Files:
    csvs = list(filter(is_csv, fitted.resources))
    if len(csvs) != 1:
        raise InputError(f"{NOT_A_BUNDLE}; {directory} has {len(csvs) or 'no'} ClusterServiceVersions")
    complete = csvs[0].with_body(assign(csvs[0].body, ("spec", "relatedImages"), _related_images(csvs[0], fitted)))
    try:
        found = [path for path in sorted(Path(directory).rglob("*")) if path.is_file()]
        names = {path.relative_to(directory).as_posix(): path for path in found}
        files: dict[str, str | bytes] = {
            name: path.read_bytes() for name, path in names.items() if not re.match(rf"\.git/|{RECORD}", name)
        }
    except OSError as error:
        raise InputError(f"{error.filename}: {reason_of(error)}") from None
    resources = (complete if each is csvs[0] else each for each in fitted.resources)
    for file, own in groupby(resources, lambda each: file_in_bundle(each, directory)):
        files[file] = write_resources(own)
    return files


def file_in_bundle(resource: Resource, directory: str) -> str:
    """The path of an object's file. One that the fit has added gets a file beside the ClusterServiceVersion's."""
    if resource.origin:
        return Path(os.path.relpath(resource.origin.document.file, directory)).as_posix()
    folder = "manifests/" if Path(directory, "manifests").is_dir() else ""
    return folder + file_names([resource])[resource]


def _related_images(csv: Resource, fitted: Fitted) -> list[dict[str, str]]:
    entries = list(Cursor.of(csv, ("spec", "relatedImages")).sequence)
    listed, taken = {lookup(each, "image") for each in entries}, {str(lookup(each, "name")) for each in entries}
    holders = {image.site: lookup(image.form, "name") for image, _ in fitted.images.compiled}
    pulls = [pull for pull in fitted.images.pulls if pull.has_tag]
    # The annotation is often stale, so an image that something runs gets the plainer name.
    for pull in sorted(pulls, key=lambda pull: pull.site is not None and "annotations" in pull.site.path):
        image, site = pull.mapped.target, pull.site
        holder = site and (holders.get(site) or lookup(site.resource.body, *site.path[:-1], "name"))
        if str(image) not in listed:
            listed.add(str(image))
            is_related = str(holder).startswith("RELATED_IMAGE_")
            name = str(holder).removeprefix("RELATED_IMAGE_") if is_related else image.repository.rpartition("/")[2]
            entries.append({"name": unique(name.lower().replace("_", "-"), taken), "image": str(image)})
    return entries
