"""Profile files, Profile objects and flags into one layered Profile, with all of their problems in one run."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import permutations
from typing import Any

from opfit.codec.documents import Document, split_documents
from opfit.data.paths import Path, assign, format_path, lookup
from opfit.objects.reference import parse_reference
from opfit.profile.flags import FLAGS, parse_flag, shown
from opfit.profile.model import API_VERSION
from opfit.profile.profile import PLACE, Place, Profile
from opfit.profile.validation import profile_problems, refuse
from opfit.settings.ca_bundle import certificates_in
from opfit.system.errors import InputError
from opfit.system.files import read_file

_PLACES = {"Profile": ": give it with -p", "Recipe": ": give it with --recipe", "Fleet": ": use it with `opfit fleet`"}


def load_profile(files: Iterable[str] = (), flags: Iterable[tuple[str, str]] = ()) -> Profile:
    """Layers the files in order and then the flags, each of which is a pair such as `("--port", "5000=5005")`."""
    profile = Profile()
    problems: list[str] = []
    for file in files:
        try:
            for document in own_documents(read_file(file), file, "Profile"):
                refuse(document, profile_problems(document.value))
                profile = profile.then(_document_spec(document.value, document))
        except InputError as error:
            problems += error.problems
    for name, text in flags:
        try:
            profile = with_flag(profile, name, text)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return _without_chains(profile)


def profile_from_objects(objects: Iterable[Mapping[str, Any]]) -> Profile:
    """Layer Profile resources that are already plain data, such as those of a cluster."""
    profile = Profile()
    for body in objects:
        if problems := profile_problems(body):
            raise InputError(*(f"{_label(body)}: {problem}" for problem in problems))
        profile = profile.then(_document_spec(body, None))
    return _without_chains(profile)


def own_documents(text: str, file: str, wanted: str) -> list[Document]:
    """The documents of a file that should hold one of opfit's own kinds."""
    documents = [document for document in split_documents(text, file) if document.value is not None]
    if not documents:
        raise InputError(f"{file}: the {wanted.lower()} is empty")
    for document in documents:
        kind, version = lookup(document.value, "kind"), lookup(document.value, "apiVersion")
        if kind not in (None, wanted):
            hint = _PLACES.get(str(kind), "") if str(version).startswith("opfit.dev/") else ""
            raise InputError(document.problem(f"expected a {wanted}, and found a {kind}{hint}", ("kind",)))
        if str(version).startswith("opfit.dev/") and version != API_VERSION:
            message = f"this opfit reads {API_VERSION}, not {version}: a newer opfit may"
            raise InputError(document.problem(message, ("apiVersion",)))
        if isinstance(document.value, dict) and not document.value.keys() & {"apiVersion", "kind", "metadata", "spec"}:
            message = f"these settings go under spec:, after apiVersion: {API_VERSION} and kind: {wanted}"
            raise InputError(document.problem(message))
    return documents


def _label(body: Mapping[str, Any]) -> str:
    name = lookup(body, "metadata", "name")
    return f"Profile/{name}" if name else "Profile"


def with_flag(profile: Profile, name: str, text: str) -> Profile:
    spec = _loaded(parse_flag(name, text), lambda _: Place(shown(name, text)))
    versions = (f"operatorVersions.{recipe}" for recipe in spec.get("operatorVersions", ()))
    return profile.then(spec, frozenset((FLAGS[name].path[-1], *versions)))


def with_spec(profile: Profile, document: Document, path: Path) -> Profile:
    """Layer the valid spec that stands at a path of another kind's document."""
    label = f"{document.value['kind']}/{document.value['metadata']['name']}"

    def place(inner: Path) -> Place:
        return Place("", label, format_path(path + inner), document.file, document.line(path + inner))

    return _without_chains(profile.then(_loaded(lookup(document.value, *path), place)))


def _document_spec(body: Mapping[str, Any], document: Document | None) -> dict[str, Any]:
    def place(path: Path) -> Place:
        path = ("spec", *path)
        file, line = (document.file, document.line(path)) if document else (None, None)
        return Place("", _label(body), format_path(path), file, line)

    return _loaded(body.get("spec") or {}, place)


def _loaded(spec: dict[str, Any], place: Callable[[Path], Place]) -> dict[str, Any]:
    """A valid spec as a Profile holds it: with the files that it names read in, and with its places."""
    for section in [(), *(("components", index) for index in range(len(spec.get("components") or [])))]:
        if file := lookup(spec, *section, "caBundle", "file"):
            bundle = {key: value for key, value in lookup(spec, *section, "caBundle").items() if key != "file"}
            pem = _certificates(file, place((*section, "caBundle", "file")))
            spec = assign(spec, (*section, "caBundle"), bundle | {"pem": pem})
    return _with_places(spec, place)


def _certificates(file: str, place: Place) -> str:
    if not (place.flag or place.file):
        # A Profile in a cluster must not make the controller read its own files.
        raise InputError(f"{place}: {place.path}: only a profile file can name a file: give the certificates as pem")
    path = os.path.join(os.path.dirname(place.file or ""), file)
    try:
        return certificates_in(read_file(path))
    except InputError as error:
        hint = "; `openssl x509 -inform der` converts a binary certificate" if os.path.isfile(path) else ""
        raise InputError(f"{place}: {error.problems[0]}{hint}") from None
    except ValueError as error:
        raise InputError(f"{place}: {path} is no CA bundle: {error}") from None


def _with_places(spec: dict[str, Any], place: Callable[[Path], Place]) -> dict[str, Any]:
    """Mark what can match nothing, so that the finding can point at where it was written."""
    entry_ports = [("components", index, "ports") for index in range(len(spec.get("components") or []))]
    for path in [("images", "overrides"), ("ports",), *entry_ports, ("components",)]:
        if items := lookup(spec, *path):
            spec = assign(spec, path, [item | {PLACE: place((*path, index))} for index, item in enumerate(items)])
    return spec


def _without_chains(profile: Profile) -> Profile:
    """Refuses a move or an override whose result another one would take, since a second fit would differ."""
    for old, new in profile.namespace_moves.items():
        if last := profile.namespace_moves.get(new):
            raise InputError(f"moveNamespaces forms a chain: {old} becomes {new}, which becomes {last}; move each once")
    for first, second in permutations(profile.images.overrides, 2):
        result, taken = parse_reference(first.to), parse_reference(second.from_)
        assert result and taken
        if result.name == taken.name and (not result.suffix or not taken.suffix or result.suffix == taken.suffix):
            raise InputError(
                f"{first.place}: overrides form a chain: {first.from_} becomes {first.to}, "
                f"which becomes {second.to}; point the first straight at its final image"
            )
    return profile
