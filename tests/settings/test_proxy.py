"""`proxy`: what goes direct, and what upstream has set itself."""

import base64

import pytest

from opfit.fitting import Context, fit
from tests.settings.support import API_SERVER, containers_of, environment
from tests.support.bundles import csv
from tests.support.cli import opfit
from tests.support.objects import (
    as_yaml,
    changed,
    codes,
    config_map,
    data,
    find,
    fitted,
    profile,
    resources,
    service,
    thing,
    workload,
)

PROXY = ("--proxy", "http://proxy.test:3128")
DIRECT = f"localhost 127.0.0.1 .svc .svc. .cluster.local .cluster.local. kubernetes.default {API_SERVER}".split()
SUBSCRIPTION = thing("operators.coreos.com/v1alpha1", "Subscription", "demo", "{spec: {name: demo}}")


def secret(name, **entries):
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in entries.items()}
    return thing("v1", "Secret", name, {"data": encoded})


def more_hosts(result, objects=(), namespace="ns"):
    """The hosts that go direct beyond those that always do. Both spellings of the variable have to agree."""
    env = environment(containers_of(find(result, "Deployment"))[0], objects, namespace)
    upper, lower = ({host for host in env[name].split(",") if "$" not in host} for name in ("NO_PROXY", "no_proxy"))
    assert upper == lower >= set(DIRECT)
    return upper - set(DIRECT)


def test_the_proxy_goes_to_every_container_in_both_cases():
    pod = "{containers: [{name: sync, image: a/b}], initContainers: [{name: fetch, image: a/c}]}"
    result = fitted([workload(pod=pod)], None, *PROXY, "--no-proxy", ".corp.example, 10.0.0.0/8")
    hosts = ",".join([".corp.example", "10.0.0.0/8", *DIRECT])
    lower = {"http_proxy": PROXY[1], "https_proxy": PROXY[1], "no_proxy": hosts}
    expected = lower | {name.upper(): value for name, value in lower.items()}
    assert list(map(environment, containers_of(find(result, "Deployment")))) == [expected] * 3


def test_a_url_from_a_secret_stays_out_of_the_objects():
    container = containers_of(find(fitted([workload()], None, "--proxy-secret", "proxy/url"), "Deployment"))[0]
    env = environment(container, [secret("proxy", url="http://me:pw@p.test")])
    assert {env[name] for name in ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy")} == {"http://me:pw@p.test"}


def test_an_entry_can_leave_a_component_without_the_proxy():
    spec = "{proxy: {https: 'http://p.test'}, components: [{names: [app], proxy: null}]}"
    assert changed(fitted([workload(), service("[{port: 80}]")], spec)) == {}


def test_the_short_names_of_services_go_direct_in_their_new_namespace():
    bodies = [workload(), service("[{port: 80}]", name="core")]
    assert more_hosts(fitted(bodies, None, *PROXY)) == {"core", "core.ns"}
    assert more_hosts(fitted(bodies, None, *PROXY, "--move-namespace", "ns=infra")) == {"core", "core.infra"}


@pytest.mark.parametrize("container", ["{}", "env: [{name: NO_PROXY, value: localhost}]"])
def test_without_a_namespace_the_pod_fills_in_its_own(container):
    bodies = [workload(container, namespace=""), service("[{port: 80}]", name="core", namespace="")]
    assert more_hosts(fitted(bodies, None, *PROXY), namespace="later") == {"core", "core.later"}


def test_a_service_that_is_named_like_a_public_domain_does_not_exempt_that_domain():
    caller = workload("args: ['--a=http://app', '--b=http://io:9000']")
    bodies = [caller, service("[{port: 443}, {port: 8080}]", name="app")]
    result = fitted(bodies, None, *PROXY)
    assert (more_hosts(result), codes(result)) == ({"app.ns", "app:8080", "io:9000"}, ["setting-unreachable"])
    followed = fitted(bodies, None, *PROXY, "--no-proxy", "app")
    assert ("app" in more_hosts(followed), codes(followed)) == (True, [])


@pytest.mark.parametrize(("own", "expected"), [("null", set()), ("[b.test]", {"a.test", "b.test"})])
def test_an_entry_takes_back_or_adds_to_the_hosts_and_services_stay_direct(own, expected):
    spec = f"{{proxy: {{noProxy: [a.test]}}, components: [{{names: [app], proxy: {{noProxy: {own}}}}}]}}"
    assert more_hosts(fitted([workload(), service("[{port: 80}]")], spec, *PROXY)) == {"svc", "svc.ns"} | expected


def test_the_services_of_other_releases_go_direct():
    others = [("cache", "ns"), ("vault", "old")]
    wanted = profile(None, *PROXY, "--move-namespace", "old=new").with_services(others, "ns")
    assert more_hosts(fit(resources([workload()]), wanted)) == {"cache", "cache.ns", "vault.new"}
    assert profile(None, "--label", "a=b").with_services(others, "ns").spec == {"labels": {"a": "b"}}


def test_a_fit_of_live_objects_does_not_depend_on_the_services_beside_them():
    result = fitted([workload(), service("[{port: 80}]")], None, *PROXY, context=Context(is_whole=False))
    assert more_hosts(result) == set()


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        ("http://loki:3100/push", {"loki"}),
        ("https://me:pw@vault.ns:8200", {"vault.ns"}),
        ("http://events.$(NAMESPACE).svc.corp.k8s./", {".svc.corp.k8s", ".svc.corp.k8s."}),
        ("https://index.region.svc.example.io", set()),
        ("https://go.ns/dl", set()),
        ("http://example.com:8080", set()),
        ("http://my_host/", set()),
    ],
)
def test_a_url_can_show_that_its_host_is_in_the_cluster(url, hosts):
    assert more_hosts(fitted([workload({"args": [f"--peer={url}"]})], None, *PROXY)) == hosts


@pytest.mark.parametrize("spec", ["env: [{name: B, value: 'http://b'}]", "replace: [env]"])
def test_a_url_that_the_profile_adds_or_removes_does_not_change_a_second_fit(spec):
    entry = {"names": ["app"]} | data(spec)
    assert codes(fitted([workload("env: [{name: A, value: 'http://a'}]")], {"components": [entry]}, *PROXY)) == []


@pytest.mark.parametrize("is_among_the_sources", [True, False])
@pytest.mark.parametrize(
    "container",
    [
        "env: [{name: no_proxy, value: 'db, localhost'}]",
        "env: [{name: NO_PROXY, valueFrom: {configMapKeyRef: {name: config, key: NO_PROXY}}}]",
        "env: [{name: NO_PROXY, value: localhost}, {name: no_proxy, valueFrom: {secretKeyRef: {name: s, key: no_proxy}}}]",
        "envFrom: [{configMapRef: {name: config}}]",
        "envFrom: [{secretRef: {name: s}}]",
    ],
)
def test_upstreams_exemptions_stay_wherever_they_come_from(container, is_among_the_sources):
    sources = [config_map({"NO_PROXY": "db"}), secret("s", no_proxy="db")]
    result = fitted([workload(container), *(sources if is_among_the_sources else ())], None, *PROXY)
    assert more_hosts(result, sources) == {"db"}
    assert codes(result) == []


def test_a_secrets_hosts_are_not_copied_and_a_source_without_any_adds_nothing():
    bodies = [secret("s", NO_PROXY="private.test"), config_map({"A": "b"})]
    of_secret = as_yaml(
        find(fitted([workload("envFrom: [{secretRef: {name: s}}]"), *bodies], None, *PROXY), "Deployment")
    )
    assert "private.test" not in of_secret
    url = thing("v1", "Secret", "url", "stringData: {url: 'http://private:80'}")
    assert more_hosts(fitted([workload(), url], None, *PROXY)) == set()
    plain = fitted([workload("envFrom: [{configMapRef: {name: config}}]"), *bodies], None, *PROXY)
    assert "$(NO_PROXY)" not in as_yaml(find(plain, "Deployment"))


def test_ciphertext_is_not_copied():
    ciphertext = "ENC[AES256_GCM,data:AAAA,type:str]"
    encrypted = config_map({"NO_PROXY": ciphertext}) | {"sops": {"mac": ciphertext}}
    result = fitted([workload("envFrom: [{configMapRef: {name: config}}]"), encrypted], None, *PROXY)
    assert more_hosts(result, [config_map({"NO_PROXY": "db"})]) == {"db"}


def operator_with(container, **template_metadata):
    body = csv()
    body["metadata"] |= {"name": "demo.v1.0.0", "namespace": "ns"}
    template = body["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]
    template["spec"]["containers"][0] |= data(container)
    template["metadata"] |= template_metadata
    return Context(related=resources([body]))


def test_a_subscription_carries_the_proxy_and_reports_what_it_cannot():
    result = fitted([SUBSCRIPTION], "{proxy: {https: 'http://p.test'}, podSecurity: restricted}")
    assert environment(result.resources[0].body["spec"]["config"])["HTTPS_PROXY"] == "http://p.test"
    assert sorted(codes(result)) == ["olm-cannot-carry", "olm-replaces"]


@pytest.mark.parametrize("flags", [PROXY, ("--ca-bundle", "corp/ca.crt")])
def test_a_subscription_warns_only_while_its_operators_variables_are_unknown(flags):
    result = fitted([SUBSCRIPTION], None, *flags)
    assert codes(result) == ["olm-replaces"]
    assert codes(fitted([SUBSCRIPTION], None, *flags, context=operator_with("{}"))) == []
    assert codes(fitted(result.resources, None, *flags)) == []


def test_a_subscription_hides_nothing_that_its_operator_sets():
    context = operator_with("env: [{name: NO_PROXY, value: db}, {name: SSL_CERT_FILE, value: /own.crt}]")
    result = fitted([SUBSCRIPTION], None, *PROXY, "--ca-bundle", "corp/ca.crt", context=context)
    env = environment(result.resources[0].body["spec"]["config"])
    assert "db" in env["NO_PROXY"].split(",")
    assert "SSL_CERT_FILE" not in env and "NODE_EXTRA_CA_CERTS" in env
    assert codes(result) == ["setting-unreachable"]
    fix = result.findings[0].fix.split()[-2:]
    assert codes(fitted([SUBSCRIPTION], None, "--ca-bundle", "corp/ca.crt", *fix, context=context)) == []


def test_a_subscription_reports_what_olm_would_drop():
    context = operator_with("env: [{name: NO_PROXY, valueFrom: {secretKeyRef: {name: s, key: k}}}]")
    assert codes(fitted([SUBSCRIPTION], None, *PROXY, context=context)) == ["olm-replaces"]
    context = operator_with("{}", annotations={"scrape": "true"})
    assert codes(fitted([SUBSCRIPTION], "annotations: {scrape: 'false'}", context=context)) == ["olm-cannot-carry"]
    assert codes(fitted([SUBSCRIPTION], "annotations: {scrape: 'true', new: a}", context=context)) == []


@pytest.mark.parametrize("url", ["http://me:hunter2@p.test", "me:hunter2@p.test", "ftp://me:hun/ter2@hunter2@p.test"])
def test_a_proxys_password_is_never_printed(url, tmp_path):
    (tmp_path / "p.yaml").write_text(as_yaml({"kind": "Profile", "spec": {"proxy": {"http": url}}}))
    for given in (("--proxy", url), ("-p", tmp_path / "p.yaml")):
        commands = (("render", "--explain", "--out", tmp_path / "out"), ("inspect",), ("check",))
        # Every command refuses a bad URL in the same place.
        for command in commands if url.startswith("http://") else commands[:1]:
            done = opfit(*command, "-", *given, "--ca-bundle", "a/b", input=as_yaml(workload()), status=None)
            assert (done.returncode == 0) == url.startswith("http://")
            assert "hunter2" not in done.stdout + done.stderr
