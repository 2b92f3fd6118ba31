"""`caBundle`: where the certificates come from, and who gets them."""

import ssl

import pytest

from opfit.checks.requirements import required_secrets
from opfit.fitting import Context, fit
from opfit.profile.load import load_profile
from opfit.sandbox.certificates import Authority
from opfit.system.errors import InputError
from tests.checks.support import checked, verdicts
from tests.settings.support import containers_of, environment
from tests.support.objects import (
    codes,
    config_map,
    data,
    find,
    fitted,
    pod_of,
    profile,
    profile_document,
    resources,
    thing,
    workload,
    write,
)

PEM = Authority().pem.decode()


@pytest.fixture
def ca_file(tmp_path):
    (tmp_path / "ca.pem").write_text(PEM)
    return str(tmp_path / "ca.pem")


def mounted(result, kind="Deployment", name=None):
    """The ConfigMap that a workload mounts, which has to be in its namespace."""
    body = find(result, kind, name)
    wanted = (pod_of(body)["volumes"][0]["configMap"]["name"], body["metadata"].get("namespace", ""))
    [config] = [
        each.body for each in result.resources if (each.kind, each.name, each.namespace) == ("ConfigMap", *wanted)
    ]
    return config


@pytest.mark.parametrize(
    ("flag", "source", "name"), [("--ca-bundle", "configMap", "name"), ("--ca-secret", "secret", "secretName")]
)
def test_it_is_mounted_in_every_container(flag, source, name):
    result = fitted([workload(pod="initContainers: [{name: fetch, image: a/c}]")], None, flag, "corp/root.pem")
    [volume] = pod_of(find(result, "Deployment"))["volumes"]
    assert volume[source] == {name: "corp", "items": [{"key": "root.pem", "path": "ca.crt"}]}
    for container in containers_of(find(result, "Deployment")):
        [mount] = container["volumeMounts"]
        assert mount["name"] == volume["name"]
        assert set(environment(container).values()) == {f"{mount['mountPath']}/ca.crt"}


@pytest.mark.parametrize(
    "container", ["env: [{name: SSL_CERT_FILE, value: /own.pem}]", "envFrom: [{configMapRef: {name: config}}]"]
)
def test_a_containers_own_roots_stay_and_are_reported(container):
    config = config_map({"SSL_CERT_FILE": "/own.pem"})
    result = fitted([workload(container), config], None, "--ca-bundle", "corp/ca.crt")
    assert environment(containers_of(find(result, "Deployment"))[0], [config])["SSL_CERT_FILE"] == "/own.pem"
    assert codes(result) == ["setting-unreachable"]


READS = data("envFrom: [{configMapRef: {name: config}}]")


def collector(spec):
    return thing("opentelemetry.io/v1beta1", "OpenTelemetryCollector", "a", {"spec": spec})


def about_roots(*bodies):
    return [each for each in fitted(bodies, None, "--ca-bundle", "corp/ca.crt").findings if "SSL_CERT" in each.message]


@pytest.mark.parametrize("reader", [workload(READS, {"containers": [{"name": "b", **READS}]}), collector(READS)])
def test_an_unread_source_is_reported_once(reader):
    assert codes(about_roots(reader)) == ["setting-unreachable"]
    assert about_roots(reader, config_map({"A": "b"})) == []


def test_a_custom_resources_own_roots_are_reported_too():
    assert about_roots(collector({"env": []})) == []
    assert about_roots(collector({"env": [{"name": "SSL_CERT_FILE", "value": "/own.pem"}]}))


def test_what_a_custom_resource_takes_from_a_config_map_stays():
    config = config_map({"SSL_CERT_FILE": "/own.pem", "NO_PROXY": "own.test"})
    result = fitted([collector(READS), config], None, "--ca-bundle", "corp/ca.crt", "--proxy", "http://proxy.test")
    variables = environment(find(result, "OpenTelemetryCollector")["spec"], [config])
    assert variables["SSL_CERT_FILE"] == "/own.pem" and about_roots(collector(READS), config)
    assert "own.test" in variables["NO_PROXY"].split(",")


def test_a_file_becomes_a_config_map_in_each_namespace(ca_file):
    bodies = [workload(), workload(name="b", namespace="old"), workload(name="c"), workload(name="d", namespace="none")]
    flags = ("--ca-file", ca_file, "--move-namespace", "old=new", "--label", "team=a")
    result = fitted(bodies, "components: [{names: [d], caBundle: null}]", *flags)
    assert [(each.namespace, each.body["metadata"]["labels"]) for each in result.added] == [
        ("ns", {"team": "a"}),
        ("new", {"team": "a"}),
    ]
    assert [mounted(result, name=name)["data"] for name in ("app", "b", "c")] == [{"ca.crt": PEM}] * 3


def test_two_releases_in_one_namespace_do_not_share_the_config_map(ca_file):
    one, other = (mounted(fitted([workload(name=name)], None, "--ca-file", ca_file)) for name in ("one", "other"))
    assert one["metadata"]["name"] != other["metadata"]["name"]


def test_a_new_ca_replaces_the_old_in_what_was_fitted(ca_file):
    new = Authority().pem.decode()
    result = fitted(fitted([workload()], None, "--ca-file", ca_file).resources, {"caBundle": {"pem": new}})
    assert (mounted(result)["data"], result.added) == ({"ca.crt": new}, [])


def test_a_hook_that_runs_first_has_a_config_map_that_comes_before_it(ca_file):
    hook = workload(name="a-migration", kind="Job")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "-5"}
    result = fitted([hook, workload()], None, "--ca-file", ca_file)
    assert mounted(result, "Job")["metadata"]["annotations"] == {
        "helm.sh/hook": "pre-install",
        "helm.sh/hook-weight": "-6",
    }
    assert "annotations" not in mounted(result)["metadata"]


def test_admission_adds_no_object_and_keeps_a_releases_own_config_map(ca_file):
    live, flags = Context(is_whole=False), ("--ca-file", ca_file)
    assert fitted([workload()], None, *flags, context=live).added == []
    assert fitted(fitted([workload()], None, *flags).resources, None, *flags, context=live).changes == []


def test_public_roots_join_the_file_and_reach_more_runtimes(ca_file):
    result = fitted([workload()], None, "--ca-file", f"{ca_file},publicRoots")
    bundle, context = mounted(result)["data"]["ca.crt"], ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=bundle)
    assert bundle.startswith(PEM) and len(context.get_ca_certs()) > 100
    # A client-side apply keeps a copy of the object in an annotation, which holds 256 KiB.
    assert len(bundle) < 250_000
    assert "REQUESTS_CA_BUNDLE" in environment(containers_of(find(result, "Deployment"))[0])


@pytest.mark.parametrize("saved", [f"\ufeffIssuer: corp\n{PEM}".replace("\n", "\r\n").encode(), PEM.encode("utf-16")])
def test_a_file_is_found_beside_its_profile_however_it_was_saved(saved, tmp_path):
    (tmp_path / "ca.pem").write_bytes(saved)
    loaded = load_profile([str(write(tmp_path / "p.yaml", profile_document("caBundle: {file: ca.pem}")))])
    assert mounted(fit(resources([workload()]), loaded))["data"] == {"ca.crt": PEM}
    assert profile(loaded.as_document()["spec"]).spec == loaded.spec


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"", "no PEM certificate"),
        (b"".join(Authority().issue("server")), "private key"),
        (PEM.encode() + PEM.encode()[:200], "damaged"),
        (PEM.replace("MII", "AAA", 1).encode(), "damaged"),
        (ssl.PEM_cert_to_DER_cert(PEM), "openssl x509"),
    ],
    ids=["absent", "empty", "key", "cut", "changed", "der"],
)
def test_a_file_that_is_no_bundle_is_refused(content, message, tmp_path):
    if content is not None:
        (tmp_path / "ca.pem").write_bytes(content)
    with pytest.raises(InputError, match=message):
        profile(None, "--ca-file", str(tmp_path / "ca.pem"))


@pytest.mark.parametrize(
    ("bundle", "message"),
    [
        ("{file: /etc/hostname}", "only a profile file can name a file"),
        ("{key: a}", "give one of"),
        ("{configMap: a, secret: b}", "give one of"),
        ("{configMap: a, publicRoots: true}", "publicRoots goes with"),
        ("{pem: text}", "no PEM certificate"),
    ],
)
def test_a_profile_in_a_cluster_reads_no_file_and_names_one_source(bundle, message):
    with pytest.raises(InputError, match=message):
        profile(f"caBundle: {bundle}")


@pytest.mark.parametrize(
    ("flag", "code"), [("--ca-secret", "ca-bundle-missing"), ("--proxy-secret", "setting-unreachable")]
)
def test_check_reports_a_secret_that_the_cluster_lacks(flag, code):
    assert required_secrets(fitted([workload()], None, flag, "corp/key")) == [("ns", "corp")]
    facts = {"missing_secrets": {("ns", "corp")}, "namespaces": {"ns": {}}}
    assert verdicts(checked([workload()], flag, "corp/key", **facts)) == [f"error {code}"]
    assert checked([workload(), thing("v1", "Secret", "corp")], flag, "corp/key", **facts) == []
