"""`flux:PATH`: every Kustomization and HelmRelease that Flux reaches from a cluster's directory."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import replace

from opfit.codec.emitter import dump
from opfit.data.paths import lookup
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Resource
from opfit.objects.secrets import is_encrypted
from opfit.objects.writer import write_resources
from opfit.repository.fields import field
from opfit.repository.flux.helm_release import ChartSource, HelmRelease, read_helm_release
from opfit.repository.flux.kustomization import directory_of, generated_kustomization, has_its_variables, variables_of
from opfit.repository.flux.objects import HELM_GROUP, KUSTOMIZE_GROUP, SOURCE_GROUP, Applied, Objects, applied
from opfit.repository.flux.restore import restoring_edits
from opfit.repository.flux.sources import Sources
from opfit.repository.flux.variables import Variables
from opfit.repository.kustomize import BuiltObject, build
from opfit.repository.model import Declaration, Deployed, DeployedRelease
from opfit.repository.tree import Tree, from_root, joined
from opfit.sources.options import ValuesText
from opfit.system.errors import InputError

_SOURCE_REF = ("spec", "sourceRef")
_BOOTSTRAP = {
    "apiVersion": f"{KUSTOMIZE_GROUP}/v1",
    "kind": "Kustomization",
    "metadata": {"name": "flux-system", "namespace": "flux-system"},
}


class Build(Struct, frozen=True, eq=False):
    """A Flux Kustomization, with the objects that it applies."""

    declaration: Declaration
    # None for the cluster's own directory, if its Kustomization is not in the repository.
    object: Applied | None
    flux: Resource
    tree: Tree
    directory: str
    variables: Variables
    # The same with another value for each that came from a Secret.
    decoys: Variables
    objects: list[Applied]

    def release(self, referred: set[ObjectRef]) -> DeployedRelease:
        with_secrets = [each.resource.ref for each in self.objects if each.has_secret]
        variables = ValuesText("the variables", dump(self.variables.values), dump(self.decoys.values))
        return DeployedRelease(
            declaration=self.declaration,
            manifests=write_resources(each.resource for each in self.objects),
            common_metadata=field(self.flux, ("spec", "commonMetadata"), dict),
            files={each.resource.label: self.tree.shown(each.file) for each in self.objects},
            with_secrets=with_secrets,
            variables=[variables] if with_secrets else [],
            inputs=[each.resource.ref for each in self.objects if each.resource.ref in referred],
            controllers=("Deployment/kustomize-controller", "Deployment/helm-controller"),
            followed_groups=(HELM_GROUP, KUSTOMIZE_GROUP, SOURCE_GROUP),
        )


class FluxCluster(Struct, frozen=True):
    """All that Flux deploys to a cluster. The first build is its own directory's, and others follow their parents."""

    tree: Tree
    builds: list[Build]
    helm_releases: list[HelmRelease]
    sources: Sources
    # The objects that a Kustomization or a HelmRelease takes its files, variables or values from.
    referred: set[ObjectRef]
    # The releases that could not be opened, each with the reason.
    unopened: dict[Declaration, str]

    def deployed(self) -> Deployed:
        releases = [
            *(each.release(self.referred) for each in self.builds),
            *(each.release for each in self.helm_releases),
        ]
        unopened = [each.unopened(reason) for each, reason in self.unopened.items()]
        return Deployed(releases, [*unopened, *(found for each in self.helm_releases for found in each.findings)])


def read_flux(tree: Tree, directory: str, *, upstream: bool = False) -> FluxCluster:
    """Reads the cluster of a directory. With `upstream`, it is as it was before `export flux` fitted it."""
    if upstream:
        tree = tree.edited(restoring_edits(tree, directory))
    reader = _ClusterReader(tree, upstream)
    reader.read_kustomizations(directory)
    return FluxCluster(
        tree, reader.builds, reader.read_helm_releases(), reader.sources, reader.objects.referred, reader.unopened
    )


class _Waiting(Struct, eq=False):
    object: Applied
    flux: Resource
    tree: Tree | None = None
    built: list[BuiltObject] = []
    failure: str = ""
    had_source: bool = False


class _ClusterReader:
    def __init__(self, tree: Tree, upstream: bool) -> None:
        self._tree, self._upstream = tree, upstream
        self.objects = Objects()
        self._waiting: list[_Waiting] = []
        self._seen: set[tuple[str, str]] = set()
        self.sources = Sources(tree, self.objects)
        self.builds: list[Build] = []
        self.unopened: dict[Declaration, str] = {}

    def read_kustomizations(self, directory: str) -> None:
        self._read_root(directory)
        while self._waiting:
            for each in self._next_wave():
                self._waiting.remove(each)
                try:
                    self._apply(each)
                except InputError as error:
                    self.unopened[each.object.declaration()] = str(error)

    def read_helm_releases(self) -> list[HelmRelease]:
        releases = {}
        for each in (each for built in self.builds for each in built.objects if each.is_a(HELM_GROUP, "HelmRelease")):
            try:
                _refuse_remote(each.resource)
                if is_encrypted(each.resource):
                    raise InputError("SOPS has encrypted it: keep its secret values in a Secret, under valuesFrom")
                releases[each.resource.ref] = read_helm_release(each, self.objects, self._located)
            except InputError as error:
                self.unopened[each.declaration()] = str(error)
        return list(releases.values())

    def _read_root(self, directory: str) -> None:
        """Builds the cluster's directory, with the settings of the Kustomization in it that deploys it."""
        tree, flux, none = self._tree, Resource(_BOOTSTRAP), Variables()
        built = build(tree, directory, generated_kustomization(tree, directory, flux))
        if not built:
            raise InputError(f"{tree.shown(directory)}: Flux would deploy nothing from this directory")
        file = tree.kustomization_in(directory) or built[0].file
        declaration = Declaration("Kustomization", "flux-system", "flux-system", tree.shown(file), 1)
        first = Objects(self.objects)
        first.add(applied(each, tree, none, none, upstream=False) for each in built)
        own = [
            each for each in first.of_kind(KUSTOMIZE_GROUP, "Kustomization") if directory_of(each.resource) == directory
        ]
        variables = decoys = none
        if own:
            flux, declaration = own[0].resource, own[0].declaration()
            self._seen.add((flux.namespace, flux.name))
            variables, decoys = variables_of(flux, flux, first)
            built = build(tree, directory, generated_kustomization(tree, directory, flux))
        objects = [applied(each, tree, variables, decoys, upstream=self._upstream) for each in built]
        self._add(Build(declaration, own[0] if own else None, flux, tree, directory, variables, decoys, objects))
        if source := self.objects.find(SOURCE_GROUP, field(flux, _SOURCE_REF, dict), flux):
            self.sources.own = source.resource

    def _next_wave(self) -> list[_Waiting]:
        """The Kustomizations that can be applied next. One waits for its source and its variables, while it can."""
        self._build([each for each in self._waiting if self._is_met(each, self._has_source)])
        if ready := [each for each in self._waiting if each.had_source and self._is_met(each, self._has_variables)]:
            return ready
        self._build(self._waiting)
        # Only one that brings a ConfigMap, a Secret or one of Flux's own objects can end another's wait.
        helpful = [each for each in self._waiting if any(map(_can_be_awaited, each.built))]
        return helpful[:1] or list(self._waiting)

    def _is_met(self, waiting: _Waiting, condition: Callable[[Resource], bool]) -> bool:
        try:
            return condition(waiting.flux)
        except InputError:
            # Applying it reports the same error.
            return True

    def _has_source(self, flux: Resource) -> bool:
        reference = field(flux, _SOURCE_REF, dict)
        return reference.get("name") == "flux-system" or self.sources.is_known(reference, flux)

    def _has_variables(self, flux: Resource) -> bool:
        return has_its_variables(flux, self.objects)

    def _build(self, waiting: list[_Waiting]) -> None:
        def build_one(each: _Waiting) -> None:
            each.had_source = self._is_met(each, self._has_source)
            try:
                _refuse_remote(each.flux)
                directory = directory_of(each.flux)
                tree = self.sources.tree_of(field(each.flux, _SOURCE_REF, dict), each.flux, directory)
                each.built = build(tree, directory, generated_kustomization(tree, directory, each.flux))
                each.tree, each.failure = tree, ""
            except InputError as error:
                each.failure = str(error)

        # One that failed for want of its source is tried again, since that may have come since.
        unbuilt = [each for each in waiting if not each.tree and not (each.failure and each.had_source)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(build_one, unbuilt))

    def _apply(self, waiting: _Waiting) -> None:
        tree, flux = waiting.tree, waiting.flux
        if tree is None:
            raise InputError(waiting.failure)
        directory = directory_of(flux)
        variables, decoys = variables_of(flux, waiting.object.decoy, self.objects)
        objects = [applied(each, tree, variables, decoys, upstream=self._upstream) for each in waiting.built]
        self._add(
            Build(waiting.object.declaration(), waiting.object, flux, tree, directory, variables, decoys, objects)
        )

    def _add(self, built: Build) -> None:
        self.builds.append(built)
        self.objects.add(built.objects)
        for each in built.objects:
            key = (each.resource.namespace, each.resource.name)
            if each.is_a(KUSTOMIZE_GROUP, "Kustomization") and key not in self._seen:
                self._seen.add(key)
                self._waiting.append(_Waiting(each, each.resource))

    def _located(self, source: ChartSource) -> ChartSource:
        """The source with the directory of its chart, if that is in the repository."""
        if source.chart.location:
            return source
        tree = self.sources.tree_of(source.reference, source.holder, source.name)
        path = from_root(source.name)
        if not (tree.is_file(joined(path, "Chart.yaml")) or tree.is_file(path)):
            raise InputError(f"its chart, {path}, is not in the repository")
        chart = replace(source.chart, location=tree.on_disk(path), version="", title=tree.shown(path))
        return replace(
            source, chart=chart, values_files=[tree.on_disk(from_root(each)) for each in source.values_files]
        )


def _refuse_remote(resource: Resource) -> None:
    if lookup(resource.body, "spec", "kubeConfig"):
        raise InputError("it deploys to another cluster, through spec.kubeConfig")


def _can_be_awaited(built: BuiltObject) -> bool:
    resource = built.resource
    return resource.kind in ("ConfigMap", "Secret", "Kustomization", "GitRepository", "ArtifactGenerator")
