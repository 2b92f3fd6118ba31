"""`inspect`, `render`, `check`, `mirror` and `compare` on `flux:PATH`."""

import json
import shutil

import pytest

from opfit.actions.release import Release
from opfit.actions.repository.verbs import render_repository
from opfit.codec.emitter import dump
from opfit.repository.charts import fetch_chart
from opfit.sources.options import Chart
from tests.export.in_process import opfit, opfit_json
from tests.export.values.support import CRD, MIRROR, chart, deployment, profile_of, repository, usual_chart
from tests.repository.support import by_label, flux_source, helm_release, one_cluster, thing
from tests.support.cli import run
from tests.support.registry import Registry

pytestmark = pytest.mark.slow
TEST_HOOK = deployment(name="test", kind="Job", metadata=", annotations: {helm.sh/hook: test}")


def render(root, flags=""):
    rendered = render_repository(Release(sources=[f"flux:{root}/cluster"], profile=profile_of(flags)))
    return by_label("\n---\n".join(rendered.texts.values())), rendered.findings


def test_one_failing_chart_does_not_stop_the_rest_and_findings_are_at_their_declarations(tmp_path):
    chart(tmp_path / "charts/app", "{}", deployment("dnsPolicy: 3"))
    chart(tmp_path / "charts/bad", "{}", "{{ fail `no` }}")
    root = one_cluster(tmp_path, helm_release("bad", "./charts/bad"), helm_release("good"))
    done = opfit("check", "flux:cluster", "-o", "sarif", cwd=root, status=1)
    places = {
        (each["ruleId"], place["artifactLocation"]["uri"], place["region"]["startLine"])
        for each in json.loads(done.stdout)["runs"][0]["results"]
        for place in [each["locations"][0]["physicalLocation"]]
    }
    assert {("release-unopened", "apps/all.yaml", 1), ("schema-type", "apps/all.yaml", 16)} <= places
    described = opfit_json("inspect", "flux:cluster", cwd=root)
    assert [(each["reference"], each["release"]) for each in described["images"]] == [
        ("quay.io/acme/app:1.0", "HelmRelease/ns/good")
    ]


def test_a_chart_renders_as_helm_controller_applies_it(tmp_path):
    usual_chart(
        tmp_path / "charts/app", TEST_HOOK, files={"crds/a.yaml": CRD, "prod.yaml": "image: {repository: other}"}
    )
    spec = {
        "install": {"crds": "Skip"},
        "commonMetadata": {"labels": {"team": "a"}},
        "postRenderers": [{"kustomize": {"images": [{"name": "quay.io/other", "newTag": "2.0"}]}}],
    }
    release = helm_release("x", **spec)
    release["spec"]["chart"]["spec"]["valuesFiles"] = ["charts/app/values.yaml", "./charts/app/prod.yaml"]
    found, findings = render(one_cluster(tmp_path, release), MIRROR)
    assert (found.keys() - {"Kustomization/apps", "HelmRelease/x"}, findings) == ({"Deployment/app"}, [])
    assert found["Deployment/app"]["metadata"]["labels"] == {"team": "a"}
    assert (
        found["Deployment/app"]["spec"]["template"]["spec"]["containers"][0]["image"] == "reg.test/m/quay.io/other:2.0"
    )


def test_a_post_renderer_sees_an_object_without_the_namespace_that_it_later_gets(tmp_path):
    chart(tmp_path / "charts/app", "{}", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
    patch = {"patch": dump(thing("v1", "ConfigMap", "a", data={"b": "c"}))}
    found, _ = render(one_cluster(tmp_path, helm_release("x", postRenderers=[{"kustomize": {"patches": [patch]}}])))
    assert found["ConfigMap/a"] == thing("v1", "ConfigMap", "a", "ns", data={"b": "c"})


def test_fluxs_own_controllers_are_fitted_without_a_warning(tmp_path):
    files = {
        "cluster/flux.yaml": run("flux", "install", "--export", "--components=source-controller,helm-controller").stdout
    }
    found, findings = render(one_cluster(tmp_path, deployment(), files=files), MIRROR)
    assert found["Deployment/helm-controller"]["spec"]["template"]["spec"]["containers"][0]["image"].startswith(
        "reg.test/m/"
    )
    assert findings == []


def test_a_chart_in_git_gets_its_dependencies(tmp_path):
    usual_chart(tmp_path / "charts/inner", name="inner")
    chart(
        tmp_path / "charts/app",
        "{}",
        about="dependencies: [{name: inner, version: 1.0.0, repository: 'file://../inner'}]",
    )
    assert "Deployment/app" in render(one_cluster(tmp_path, helm_release("x")))[0]
    assert not (tmp_path / "charts/app/charts").exists()


def test_built_in_kinds_and_the_repositorys_crds_are_offered_and_other_questions_reported(tmp_path):
    def behind(api, text):
        return f'{{{{ if .Capabilities.APIVersions.Has "{api}" }}}}\n{text}\n{{{{ end }}}}'

    crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {group: %s, names: {kind: A}, versions: [{name: v1}]}}"
    chart(tmp_path / "charts/crds", "{}", crd % "chart.test")
    apis = {
        "built-in": "apps/v1/DaemonSet",
        "plain": "plain.test/v1/A",
        "chart": "chart.test/v1",
        "unknown": "other.test/v1",
    }
    harmless = behind("harmless.test/v1", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
    chart(tmp_path / "charts/app", "{}", *(behind(api, deployment(name=name)) for name, api in apis.items()))
    chart(tmp_path / "charts/quiet", "{}", harmless, deployment(name="quiet"))
    releases = [helm_release("x"), helm_release("crds", "charts/crds"), helm_release("quiet", "charts/quiet")]
    found, findings = render(one_cluster(tmp_path, *releases, crd % "plain.test" + "\n"), MIRROR)
    assert {name for name in apis if f"Deployment/{name}" in found} == {"built-in", "plain", "chart"}
    assert [(each.code, each.object) for each in findings] == [("api-unknown", "HelmRelease/x")]


def test_a_custom_resource_is_fitted_by_the_schema_that_another_release_brings(tmp_path):
    selector = {"type": "object", "additionalProperties": {"type": "string"}}
    spec = {"type": "object", "properties": {"image": {"type": "string"}, "nodeSelector": selector}}
    version = {"name": "v1", "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}}
    own = {"group": "acme.test", "names": {"kind": "Cog"}, "scope": "Namespaced", "versions": [version]}
    chart(
        tmp_path / "charts/app",
        "{}",
        dump(thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "cogs.acme.test", spec=own)),
    )
    cog = thing("acme.test/v1", "Cog", "a", "ns", spec={"image": "quay.io/acme/cog:1"})
    found, _ = render(one_cluster(tmp_path, helm_release("x"), cog), "--node-selector pool=infra")
    assert found["Cog/a"]["spec"]["nodeSelector"] == {"pool": "infra"}


def test_a_line_of_the_profile_is_unmatched_only_if_no_release_has_a_use_for_it(tmp_path):
    usual_chart(tmp_path / "charts/app")
    root = one_cluster(tmp_path, helm_release("x"), deployment(name="plain", image="quay.io/acme/plain:1"))
    _, findings = render(root, "--image quay.io/acme/app=a.test/app --image quay.io/acme/none=a.test/none")
    assert [("none" in each.message, each.code) for each in findings] == [(True, "override-unmatched")]


def test_a_helm_release_in_a_plain_source_is_reported_where_it_matters(tmp_path):
    file = one_cluster(tmp_path, helm_release("x")) / "apps/all.yaml"
    assert "release-unopened" in opfit("mirror", file, *MIRROR.split(), "--dry-run", "--strict", status=1).stderr
    opfit("render", file, "--strict")


def test_two_repositories_are_compared_release_by_release_without_their_secrets(tmp_path):
    variables = {"substituteFrom": [{"kind": "Secret", "name": "s"}]}
    for side, tag in (("old", "1.0"), ("new", "2.0")):
        usual_chart(tmp_path / side / "charts/app")
        files = {
            "cluster/s.yaml": f"{{apiVersion: v1, kind: Secret, metadata: {{name: s, namespace: flux-system}}, stringData: {{KEY: hunter-{side}}}}}"
        }
        plain = deployment(name="plain", image=f"quay.io/acme/plain:{tag}", container=["args: ['${KEY}']"])
        one_cluster(tmp_path / side, helm_release("x"), plain, files=files, postBuild=variables)
    done = opfit("compare", "flux:old/cluster", "flux:new/cluster", cwd=tmp_path)
    assert "plain:2.0" in done.stdout
    assert "HelmRelease/ns/x" not in done.stdout
    assert "hunter" not in done.stdout + done.stderr


def test_a_finding_does_not_quote_a_variable_from_a_secret(tmp_path):
    files = {"cluster/s.yaml": thing("v1", "Secret", "s", "flux-system", stringData={"KEY": "hunter2"})}
    variables = {"substituteFrom": [{"kind": "Secret", "name": "s"}]}
    root = one_cluster(tmp_path, deployment(image="${KEY}//Bad"), files=files, postBuild=variables)
    [finding] = render(root, MIRROR)[1]
    assert "***//Bad" in finding.message


def test_an_oci_repository_chooses_its_tag_as_flux_does(tmp_path):
    with Registry(tmp_path / "registry") as registry:
        url = f"oci://{registry.host}/c/app"
        for version in ("1.0.0", "v1.2.0", "1.3.0-rc.1", "2.0.0"):
            directory = chart(
                tmp_path / version,
                "{}",
                "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {v: '{{ .Chart.Version }}'}}",
            )
            run("helm", "package", directory, "--version", version, "--destination", tmp_path)
            run("helm", "push", tmp_path / f"app-{version}.tgz", url.removesuffix("/app"), "--plain-http")
        run("crane", "tag", f"{registry.host}/c/app:1.0.0", "latest")
        refs = {
            "none": ({}, "1.0.0"),
            "range": ({"semver": "1.x"}, "v1.2.0"),
            "filter": ({"semver": ">=1.0.0-0", "semverFilter": "-rc"}, "1.3.0-rc.1"),
            "digest": ({"digest": registry.digest(f"{registry.host}/c/app:2.0.0"), "tag": "1.0.0"}, "2.0.0"),
        }
        bodies = [flux_source("OCIRepository", name, url=url, ref=ref) for name, (ref, _) in refs.items()]
        bodies += [helm_release(name, chartRef={"kind": "OCIRepository", "name": name}) for name in refs]
        found, findings = render(one_cluster(tmp_path / "repo", *bodies))
        assert findings == []
        assert [found[f"ConfigMap/{name}"]["data"]["v"] for name in refs] == [version for _, version in refs.values()]
        run("crane", "tag", f"{registry.host}/c/app:2.0.0", "latest")
        assert fetch_chart(Chart(f"{url}:latest")).path == fetch_chart(Chart(f"{url}:2.0.0")).path


def test_a_version_that_is_published_again_is_fetched_again(tmp_path):
    with repository(tmp_path / "served", chart(tmp_path / "a", "{}", deployment(name="first"))) as url:
        source = {"kind": "HelmRepository", "name": "a"}
        root = one_cluster(
            tmp_path / "repo", flux_source("HelmRepository", "a", url=url), helm_release("x", "app", source, "1.0.0")
        )
        assert "Deployment/first" in render(root)[0]
        shutil.rmtree(tmp_path / "a")
        run(
            "helm",
            "package",
            chart(tmp_path / "a", "{}", deployment(name="second")),
            "--destination",
            tmp_path / "served",
        )
        run("helm", "repo", "index", tmp_path / "served", "--url", url)
        assert "Deployment/second" in render(root)[0]
