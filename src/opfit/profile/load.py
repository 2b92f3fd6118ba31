"""Profile files, Profile objects and flags into one layered Profile, with all of their problems in one run."""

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
from opfit.system.errors import InputError
from opfit.system.files import read_file


def load_profile(files: Iterable[str] = (), flags: Iterable[tuple[str, str]] = ()) -> Profile:
    """Files in order, then flags, each given as a pair such as `("--port", "5000=5005")`."""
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
            raise InputError(document.problem(f"expected a {wanted}, and found a {kind}", ("kind",)))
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
    spec = _with_places(parse_flag(name, text), lambda _: Place(shown(name, text)))
    versions = (f"operatorVersions.{recipe}" for recipe in spec.get("operatorVersions", ()))
    return profile.then(spec, frozenset((FLAGS[name].path[-1], *versions)))


def with_spec(profile: Profile, document: Document, path: Path) -> Profile:
    """Layer the valid spec that stands at a path of another kind's document."""
    label = f"{document.value['kind']}/{document.value['metadata']['name']}"

    def place(inner: Path) -> Place:
        return Place("", label, format_path(path + inner), document.file, document.line(path + inner))

    return _without_chains(profile.then(_with_places(lookup(document.value, *path), place)))


def _document_spec(body: Mapping[str, Any], document: Document | None) -> dict[str, Any]:
    def place(path: Path) -> Place:
        path = ("spec", *path)
        file, line = (document.file, document.line(path)) if document else (None, None)
        return Place("", _label(body), format_path(path), file, line)

    return _with_places(body.get("spec") or {}, place)


def _with_places(spec: dict[str, Any], place: Callable[[Path], Place]) -> dict[str, Any]:
    """Mark what can match nothing, so that the finding can point at where it was written."""
    entry_ports = [("components", index, "ports") for index in range(len(spec.get("components") or []))]
    for path in [("images", "overrides"), ("ports",), *entry_ports, ("components",)]:
        if items := lookup(spec, *path):
            spec = assign(spec, path, [item | {PLACE: place((*path, index))} for index, item in enumerate(items)])
    return spec


def _without_chains(profile: Profile) -> Profile:
    """A move or an override whose result another one would take makes the outcome depend on how often it is fitted."""
    for old, new in profile.namespace_moves.items():
        if last := profile.namespace_moves.get(new):
            raise InputError(f"moveNamespaces forms a chain: {old} becomes {new}, which becomes {last}; move each once")
    for first, second in permutations(profile.images.overrides, 2):
        result, taken = parse_reference(first.to), parse_reference(second.from_)
        assert result and taken
        if result.name == taken.name and (not result.suffix or not taken.suffix or result.suffix == taken.suffix):
            where = f"{first.place.file}:{first.place.line}" if first.place.file else first.place.flag
            raise InputError(
                f"{where or first.place.object}: overrides form a chain: {first.from_} becomes {first.to}, "
                f"which becomes {second.to}; point the first straight at its final image"
            )
    return profile
