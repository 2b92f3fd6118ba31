"""What only a whole cluster shows."""

from pathlib import Path

from tests.fleet.forked import forked_json
from tests.fleet.support import GENERATED_SECRET, fleet, write_app, write_chart, write_fleet, write_profile
from tests.support.cluster import node_object
from tests.support.objects import config_map, crd, custom, service, thing, write

TWO = "[{name: a, sources: [a.yaml]}, {name: b, sources: [b.yaml]}]"


def found(*flags):
    findings = forked_json("fleet", "check", *flags, status=None)["findings"]
    return [(each["severity"], each["code"], each["cluster"], each["release"]) for each in findings]


def test_host_ports_clash_only_on_the_cluster_that_has_both_releases():
    for name in "ab":
        write_app(name, "{args: [--port=9100], ports: [{containerPort: 9100, hostPort: 9100}]}", kind="DaemonSet")
    write(Path("nodes.yaml"), node_object("one"))
    write_fleet(TWO, "[{name: x, nodes: nodes.yaml}, {name: w, nodes: nodes.yaml, releases: {b: {enabled: false}}}]")
    assert ("error", "host-port-clash", "x", "b") in found("--only", "b")
    assert found("--in", "w") == []
    assert "in b on x" in fleet("check", status=1).stdout


def test_a_fix_says_where_its_flag_goes_in_a_fleet():
    write_app("a")
    write(Path("nodes.yaml"), node_object("one", {}, ["dedicated=infra:NoSchedule"]))
    write_fleet("[{name: a, sources: [a.yaml]}]", "[{name: x, nodes: nodes.yaml}]")
    assert "(in a fleet: `tolerations` in a profile)" in fleet("check", status=1).stdout


def test_a_generated_value_is_no_finding_where_it_is_kept():
    write_chart("db", GENERATED_SECRET)
    write_fleet("[{name: db, sources: [db]}]")
    assert found("--strict") == []


def test_node_ports_and_image_names_collide():
    for name in "ab":
        write(
            Path(f"{name}-service.yaml"),
            service("[{port: 80, nodePort: 30080}]", "{type: NodePort, selector: null}", namespace=name),
        )
        write_app(name, {"image": f"{name}.example.com/app:1"})
    write_profile(
        "base.yaml", "images: {mirrors: [{from: a.example.com, to: m.test}, {from: b.example.com, to: m.test}]}"
    )
    write_fleet(
        [{"name": name, "sources": [f"{name}.yaml", f"{name}-service.yaml"]} for name in "ab"], profiles=["base.yaml"]
    )
    assert sorted(found()) == [
        ("error", "image-collision", "default", "b"),
        ("error", "node-port-taken", "default", "b"),
    ]


def test_one_releases_crd_judges_anothers_resource():
    write(Path("a.yaml"), crd("properties: {size: {type: integer}}"))
    write(Path("b.yaml"), custom("size: large"))
    write_fleet(TWO)
    assert found() == [("error", "schema-type", "default", "b")]


def test_a_profiles_line_is_unmatched_only_if_no_release_matches_it():
    write_app("a", "args: [--port=9100]")
    write_app("b")
    entries = "components: [{names: [a], replicas: 2}, {names: [absent], replicas: 2}]"
    write_profile("base.yaml", f"{{{entries}, ports: [{{from: 9100, to: 9200}}]}}")
    releases = "[{name: a, sources: [a.yaml]}, {name: b, sources: [b.yaml], profile: {components: [{names: [a], replicas: 1}]}}]"
    write_fleet(releases, "[{name: x}, {name: w, releases: {a: {enabled: false}}}]", profiles=["base.yaml"])
    findings = forked_json("fleet", "check")["findings"]
    assert [(each["code"], each["file"], each["path"]) for each in findings] == [
        ("component-unmatched", "base.yaml", "spec.components[1]"),
        ("component-unmatched", "opfit.yaml", "spec.releases[1].profile.components[0]"),
    ]
    assert found("--in", "w") == []
    fleet("check", "--strict", status=1)


def test_two_releases_may_not_claim_one_object():
    for name in "ab":
        write(
            Path(f"{name}.yaml"),
            crd("{}"),
            thing("v1", "Namespace", "infra", namespace=""),
            config_map("{}", namespace=name),
        )
    lines = write_fleet(TWO).read_text().splitlines()
    findings = forked_json("fleet", "check", status=1)["findings"]
    assert [(each["severity"], each["code"], each["file"]) for each in findings] == [
        ("error", "release-conflict", "opfit.yaml"),
        ("warning", "release-conflict", "opfit.yaml"),
    ]
    assert "namespace: b" in lines[findings[0]["line"] - 1]
    assert "both have CustomResourceDefinition/things" in fleet("render", "--out", "out", status=1).stderr
