"""`export flux --path` in its corners, each judged by what the real flux builds."""

import json

import pytest

from opfit.actions.export_flux import export_flux
from opfit.actions.export_gitops import GitOpsOptions
from opfit.actions.release import Release
from opfit.actions.repository.export_flux import export_cluster
from opfit.actions.repository.flux_patches import ClusterOptions
from opfit.results.findings import FindingsError
from opfit.system.errors import InputError, OperationError
from tests.export.in_process import opfit, opfit_json
from tests.export.values.support import (
    MIRROR,
    SELECTOR,
    chart,
    deployment,
    post_rendered,
    profile_of,
    repository,
    template,
    usual_chart,
)
from tests.repository.support import (
    deployed_by_flux,
    flux_source,
    helm_release,
    kustomization,
    one_cluster,
    pods,
    snapshot,
    thing,
    write,
)
from tests.settings.test_ca_bundle import PEM

pytestmark = pytest.mark.slow
REMOTE = {"kind": "HelmRepository", "name": "acme"}


def planned(root, flags, spec=None, out="fitted", **options):
    given = Release(sources=[], profile=profile_of(flags, spec))
    return export_cluster(given, ClusterOptions(path=str(root / "cluster"), out=str(root / out), **options))


def export(root, flags, spec=None, **options):
    """Gives the codes of the findings."""
    exported = planned(root, flags, spec, **options)
    assert [each for each in exported.findings if each.severity == "error"] == []
    exported.write()
    return [each.code for each in exported.findings]


def deployed(root):
    return deployed_by_flux(root, "./cluster", root.parent / "scratch")


def images(root):
    return {label: pod["containers"][0]["image"] for label, pod in pods(deployed(root)).items()}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "repo"


def artifact():
    copy = [{"from": "@git/apps/**", "to": "@artifact/"}]
    spec = {
        "sources": [{"alias": "git", "kind": "GitRepository", "name": "flux-system"}],
        "artifacts": [{"name": "a", "copy": copy}],
    }
    return thing("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "a", "flux-system", spec=spec)


APP = {"apps/a.yaml": deployment()}
FLUX = {"cluster/apps.yaml": kustomization("apps", "./apps")}
COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["a.yaml"]}
# fmt: off
LAYOUTS = {
    "a workload in the cluster's directory": {"cluster/a.yaml": deployment()},
    "a kustomization there": {"cluster/kustomization.yaml": "resources: [../base]  # shared\n", "base/kustomization.yaml": {"resources": ["apps.yaml"]}, "base/apps.yaml": kustomization("apps", "./apps"), **APP},
    "a path that a patch sets": {"cluster/kustomization.yaml": {"resources": ["apps.yaml"], "patches": [{"target": {"kind": "Kustomization"}, "patch": "- {op: replace, path: /spec/path, value: ./apps}"}]}, "cluster/apps.yaml": kustomization("apps", "./none"), **APP},
    "flow style, CRLF and no last newline": {"cluster/apps.yaml": "apiVersion: kustomize.toolkit.fluxcd.io/v1\r\nkind: Kustomization\r\nmetadata: {name: apps, namespace: flux-system}\r\nspec: {path: apps, interval: 1m, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}", "apps/kustomization.yaml": {"resources": ["a.yaml"]}, **APP},
    "a prefix that replaces another": {"cluster/apps.yaml": kustomization("apps", "./apps", namePrefix="new-"), "apps/kustomization.yaml": {"resources": ["a.yaml"], "namePrefix": "old-"}, **APP},
    "a component under the base's namespace": {"cluster/apps.yaml": kustomization("apps", "./apps", components=["../c"]), "apps/kustomization.yaml": {"resources": [], "namespace": "inner"}, "c/kustomization.yaml": COMPONENT, "c/a.yaml": deployment()},
    "a generated ConfigMap with an image": {**FLUX, "apps/kustomization.yaml": {"resources": ["a.yaml"], "configMapGenerator": [{"name": "c", "namespace": "ns", "literals": ["image=quay.io/acme/b:1"]}]}, "apps/a.yaml": deployment("volumes: [{name: c, configMap: {name: c}}]")},
    "a component of its own, and no kustomization": {"cluster/apps.yaml": kustomization("apps", "./apps", components=["../c"]), "apps/b.yaml": thing("v1", "ConfigMap", "b", "ns"), "c/kustomization.yaml": COMPONENT, "c/a.yaml": deployment()},
    "an artifact": {"cluster/apps.yaml": [artifact(), kustomization("apps", "./", sourceRef={"kind": "ExternalArtifact", "name": "a"})], **APP},
}
# fmt: on


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_fitted_and_given_back_byte_for_byte(root, files):
    before = snapshot(write(root, files))
    assert export(root, MIRROR, out="cluster/fitted") == []
    found = deployed(root)
    assert [pod["containers"][0]["image"] for pod in pods(found).values()] == ["reg.test/m/quay.io/acme/app:1.0"]
    assert '"quay.io' not in json.dumps(found)
    assert not any("old-" in label for label in found)
    assert planned(root, MIRROR, out="cluster/fitted").stale == []
    export(root, "", out="cluster/fitted")
    assert snapshot(root) == before


def test_flux_deploys_a_new_file_of_a_directory_without_a_kustomization(root):
    export(write(root, APP | {"cluster/apps.yaml": kustomization("apps", "./apps", targetNamespace="own")}), MIRROR)
    write(root, {"apps/b.yaml": thing("v1", "ConfigMap", "b", "ns")})
    found = deployed(root)
    assert ("ConfigMap/b" in found, "reg.test/m/" in str(found["Deployment/app"])) == (True, True)
    assert planned(root, MIRROR).stale == []


def test_a_directory_is_listed_where_flux_changes_its_objects_after_a_component(root):
    flux = kustomization("apps", "./apps", images=[{"name": "quay.io/acme/app", "newTag": "1.0"}])
    export(write(root, APP | {"cluster/apps.yaml": flux}), MIRROR)
    write(root, {"apps/b.yaml": thing("v1", "ConfigMap", "b", "ns")})
    assert planned(root, MIRROR).stale == [str(root / "fitted/apps/kustomization.yaml")]


def test_a_release_that_is_not_chosen_or_not_available_keeps_its_patch(root, tmp_path):
    with repository(tmp_path / "served", usual_chart(tmp_path / "app")) as url:
        one_cluster(
            root,
            flux_source("HelmRepository", "acme", url=url),
            helm_release("x", "app", REMOTE, "1.0.0"),
            deployment(name="plain"),
        )
        export(root, MIRROR)
        export(root, "--mirror other.test", only=["apps"])
        assert images(root) == {
            "Deployment/app": "reg.test/m/quay.io/acme/app:1.0",
            "Deployment/plain": "other.test/quay.io/acme/app:1.0",
        }
    before = snapshot(root)
    assert export(root, "--mirror other.test") == ["release-unopened"]
    assert snapshot(root) == before
    with pytest.raises(InputError, match="no release has that name"):
        planned(root, MIRROR, only=["absent"])
    export(root, "")
    assert not (root / "fitted").exists()


def test_a_kustomization_that_breaks_does_not_lose_its_overlay(root):
    export(write(root, FLUX | APP), MIRROR)
    write(root, {"apps/kustomization.yaml": "resources: [absent.yaml]"})
    assert [each.severity for each in planned(root, MIRROR).findings] == ["warning", "error"]


def test_a_chart_with_a_range_keeps_its_own_tag_and_patches_are_reported(root, tmp_path):
    directory = chart(tmp_path / "app", "image: quay.io/acme/app:1.0", deployment(image="{{ .Values.image }}"))
    with repository(tmp_path / "served", directory) as url:
        one_cluster(root, flux_source("HelmRepository", "acme", url=url), helm_release("x", "app", REMOTE, "1.x"))
        assert export(root, SELECTOR) == ["chart-floating"]
        assert export(root, MIRROR) == []
        release = deployed(root)["HelmRelease/x"]
    (directory / "values.yaml").write_text("image: quay.io/acme/app:1.1")
    [later] = post_rendered(release, template(directory, release["spec"].get("values", {})), tmp_path / "post")
    assert later["spec"]["template"]["spec"]["containers"][0]["image"] == "reg.test/m/quay.io/acme/app:1.1"


def test_a_name_with_the_revision_is_patched_in_every_revision(root, tmp_path):
    chart(
        root / "charts/app",
        "{}",
        deployment(name="migrate-v1-{{ .Release.Revision }}", kind="Job"),
    )
    assert export(one_cluster(root, helm_release("x")), MIRROR) == []
    [job] = post_rendered(
        deployed(root)["HelmRelease/x"], deployment(name="migrate-v1-12", kind="Job"), tmp_path / "post"
    )
    assert job["spec"]["template"]["spec"]["containers"][0]["image"].startswith("reg.test/")


@pytest.mark.parametrize("password", [739155, 'ab"7391', "line7391\nline2"])
def test_a_value_from_a_secret_is_never_copied_however_it_is_spelled(root, password):
    config = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  a.yaml: |\n    image: quay.io/acme/b:1\n    password: {{ .Values.password | quote }}"
    chart(root / "charts/app", "{}", config)
    secret = thing("v1", "Secret", "s", "ns", stringData={"values.yaml": json.dumps({"password": password})})
    exported = planned(
        one_cluster(root, helm_release("x", valuesFrom=[{"kind": "Secret", "name": "s"}]), secret), MIRROR
    )
    assert "7391" not in str(exported)
    assert ["from a Secret" in each.message for each in exported.findings] == [True]


def test_a_variable_from_a_secret_stays_a_variable(root):
    usual_chart(root / "charts/app")
    release = helm_release("x", values={"tolerations": [{"key": "${KEY}"}]})
    files = {"cluster/s.yaml": thing("v1", "Secret", "s", "flux-system", stringData={"KEY": "hunter2"})}
    variables = {"substituteFrom": [{"kind": "Secret", "name": "s"}]}
    one_cluster(root, release, deployment(name="plain", image="quay.io/${KEY}/a:1"), files=files, postBuild=variables)
    exported = planned(root, f"{MIRROR} --toleration a:NoSchedule")
    assert ("hunter2" in str(exported), exported.findings, exported.secrets) == (False, [], {})
    assert "reg.test/m/quay.io/${KEY}/a:1" in exported.overlays["apps/deployment-plain.yaml"]


def test_an_encrypted_secret_is_read_by_sops_or_else_its_variables_are_reported(root, encrypt):
    files = {"cluster/s.yaml": thing("v1", "Secret", "s", "flux-system", stringData={"REGISTRY": "hidden.test"})}
    variables = {"substituteFrom": [{"kind": "Secret", "name": "s"}]}
    one_cluster(root, deployment(image="${REGISTRY}/a:1"), files=files, postBuild=variables)
    encrypt(root / "cluster/s.yaml", only="^stringData$")
    exported = planned(root, MIRROR)
    assert (exported.findings, "hidden" in str(exported)) == ([], False)
    assert "reg.test/m/${REGISTRY}/a:1" in exported.overlays["apps/deployment-app.yaml"]
    keyless = {"SOPS_AGE_KEY_FILE": str(root / "absent")}
    done = opfit(
        "export", "flux", "--path=cluster", "--out=fitted", *MIRROR.split(), "--strict", cwd=root, env=keyless, status=1
    )
    assert "${REGISTRY}" in done.stderr


def test_a_link_out_of_the_repository_is_not_read(root, tmp_path):
    (tmp_path / "private").write_text("hunter2")
    write(root, FLUX | {"apps/kustomization.yaml": {"configMapGenerator": [{"name": "a", "files": ["link"]}]}})
    (root / "apps/link").symlink_to(tmp_path / "private")
    assert export(root, MIRROR) == ["release-unopened"]


def test_the_config_maps_that_hold_values_and_variables_stay_as_they_are(root):
    chart(root / "charts/app", "{}", deployment(image="{{ .Values.image }}"))
    values = thing("v1", "ConfigMap", "values", "ns", data={"values.yaml": "image: quay.io/acme/a:1"})
    files = {"cluster/v.yaml": thing("v1", "ConfigMap", "v", "flux-system", data={"IMAGE": "quay.io/acme/b:1"})}
    release = helm_release("x", valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    variables = {"substituteFrom": [{"kind": "ConfigMap", "name": "v"}]}
    one_cluster(root, release, values, deployment(name="plain", image="${IMAGE}"), files=files, postBuild=variables)
    exported = planned(root, MIRROR)
    assert ([name for name in exported.overlays if "configmap" in name], exported.findings) == ([], [])
    assert "reg.test/m/${IMAGE}" in exported.overlays["apps/deployment-plain.yaml"]


def test_a_proxys_password_is_not_written_unasked(root):
    before = snapshot(write(root, FLUX | APP))
    with pytest.raises(FindingsError, match="password"):
        planned(root, "--proxy http://me:madeUp@proxy.test:3128").write()
    assert snapshot(root) == before


def test_an_edit_that_is_saved_during_the_run_stops_it(root):
    exported = planned(write(root, FLUX | APP), MIRROR)
    with (root / "cluster/apps.yaml").open("a") as file:
        file.write("  timeout: 20m\n")
    with pytest.raises(OperationError, match="changed while"):
        exported.write()
    assert not (root / "fitted").exists()


def test_a_ca_bundle_gets_its_config_maps(root, tmp_path):
    (tmp_path / "ca.pem").write_text(PEM)
    usual_chart(root / "charts/app")
    one_cluster(root, helm_release("x"), files={"cluster/a.yaml": deployment(name="plain")})
    assert export(root, f"--ca-file {tmp_path / 'ca.pem'}") == []
    found = deployed(root)
    names = {volume["configMap"]["name"] for pod in pods(found).values() for volume in pod["volumes"]}
    assert len(pods(found)) == 2
    assert {f"ConfigMap/{name}" for name in names} == {label for label in found if label.startswith("ConfigMap/")}


def test_what_an_export_of_single_files_wrote_is_taken_out_first(root):
    directory = usual_chart(root / "charts/app")
    file = one_cluster(root, helm_release("x")) / "apps/all.yaml"
    options = GitOpsOptions(profile=profile_of(f"--mirror old.test {SELECTOR}"), charts=[str(directory)])
    file.write_text(export_flux([str(file)], options).files[0].text)
    export(root, MIRROR)
    [pod] = pods(deployed(root)).values()
    assert (pod["containers"][0]["image"], pod.get("nodeSelector")) == ("reg.test/m/quay.io/acme/app:1.0", None)
    listed = opfit_json("mirror", "flux:cluster", *MIRROR.split(), "--dry-run", cwd=root)["images"]
    assert [each["source"] for each in listed] == ["quay.io/acme/app:1.0"]


@pytest.mark.parametrize(
    ("out", "message"),
    [("..", "of its own"), ("cluster", "of its own"), ("docs/a", "sourceignore"), ("taken", "overlays of other")],
)
def test_an_out_that_cannot_work_is_refused(root, out, message):
    write(root, FLUX | APP | {".sourceignore": "/docs/", "other/a.yaml": deployment()})
    given = Release(sources=[], profile=profile_of(MIRROR))
    export_cluster(given, ClusterOptions(path=str(root / "other"), out=str(root / "taken"))).write()
    with pytest.raises(InputError, match=message):
        planned(root, MIRROR, out=out)


@pytest.mark.parametrize("spec", [{"ignore": "/*\n!/apps\n!/cluster"}, {"sparseCheckout": ["apps", "cluster"]}])
def test_an_out_that_the_source_leaves_out_is_refused(root, spec):
    git = thing("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system", "flux-system", spec=spec)
    write(root, FLUX | APP | {"cluster/git.yaml": git})
    with pytest.raises(InputError, match="GitRepository/flux-system keeps fitted from Flux"):
        planned(root, MIRROR)
    assert planned(root, MIRROR, out="cluster/fitted").findings == []
