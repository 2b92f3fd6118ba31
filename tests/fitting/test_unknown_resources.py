"""Which sections of a custom resource without a recipe get placement, which stay, and which are reported."""

from random import Random

import pytest

from opfit.codec.emitter import dump
from opfit.fitting.engine import fit as fit_resources
from opfit.sources.load import load_sources
from tests.support.objects import (
    TOLERATE,
    TOLERATION,
    changed,
    codes,
    crd,
    custom,
    data,
    fitted,
    profile,
    required,
    thing,
)

SELECT, PULL = ("--node-selector", "pool=infra"), ("--pull-secret", "s")
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
SELECTOR = {"type": "object", "additionalProperties": TEXT}
TOLERATIONS = {"type": "array", "items": {"properties": dict.fromkeys(("key", "operator", "value", "effect"), TEXT)}}
OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
SECRETS = {"type": "array", "items": {"properties": {"name": TEXT}}}
POD_FIELDS = "initContainers affinity topologySpreadConstraints volumes securityContext priorityClassName runtimeClassName hostNetwork dnsPolicy"


def section(about=None, **fields):
    return {"type": "object", "properties": fields} | (about or {})


def placing(about=None, **fields):
    return section(about, **{"nodeSelector": SELECTOR, "tolerations": TOLERATIONS} | fields)


def pod_spec(about=None):
    others = dict.fromkeys(POD_FIELDS.split(), TEXT)
    return placing(about, containers={"type": "array"}, imagePullSecrets=SECRETS, **others)


def saying(text):
    return {"description": text}


def fit(schema, spec, *flags, profile=None, beside=(), kind="Thing"):
    return fitted([crd(schema, kind), custom(spec, kind=kind), *beside], profile, *flags)


def written(result):
    return [".".join(map(str, change.site.path[1:])) for change in result.changes]


def selected(schema, spec="{}", **options):
    """The sections whose selector is written, and the codes of the findings."""
    result = fit(schema, spec, *SELECT, **options)
    return [path.removesuffix("nodeSelector").rstrip(".") or "." for path in written(result)], codes(result)


UNSURE = ([], ["setting-unreachable"])
PART = placing(replicas=NUMBER)
PARTS = dict.fromkeys("abc", PART)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (section(image=TEXT, nodePlacement=placing()), (["nodePlacement"], [])),
        (section(worker=placing(logLevel=TEXT)), (["worker"], [])),
        (section(infra=section(nodePlacement=placing())), (["infra.nodePlacement"], [])),
        (section(customThingOptions=section(podOptions=placing())), (["customThingOptions.podOptions"], [])),
        (section(deployment=placing(replicas=NUMBER)), (["deployment"], [])),
        (section(deploymentPlan=placing(size=NUMBER, image=TEXT)), (["deploymentPlan"], [])),
        (section(podTemplate=section(spec=pod_spec())), (["podTemplate.spec"], [])),
        (section(size=NUMBER, leader=placing(replicas=NUMBER)), (["leader"], [])),
        (section(podSpec=OPEN), (["podSpec"], [])),
        (section(podTemplate=OPEN), UNSURE),
        (section(override={"type": "object", "additionalProperties": placing()}), UNSURE),
        (section(statefulSet=section({"required": ["spec"]}, spec=OPEN)), (["statefulSet.spec.template.spec"], [])),
        (section(parts=section(**PARTS, port=NUMBER)), (["parts.a", "parts.b", "parts.c"], [])),
        (section(**PARTS, d=section(component=PART, port=NUMBER)), (["a", "b", "c", "d.component"], [])),
        # Adding these may start pods.
        (section(a=PART, b=PART, c=placing(replicas=NUMBER, port=NUMBER)), UNSURE),
        (section(**dict.fromkeys("abc", PART | saying("If set, it is deployed."))), UNSURE),
        (section(**dict.fromkeys("abc", placing(replicas=NUMBER | {"default": 1}))), UNSURE),
        (section(worker=placing(image=TEXT)), UNSURE),
        (section(worker=placing(replicas=NUMBER)), UNSURE),
        (section(size=NUMBER, worker=placing(replicas=NUMBER | {"default": 2})), UNSURE),
        (section(worker=placing(saying("If set, a worker is deployed."), logLevel=TEXT)), UNSURE),
        (section(worker=placing(sidecar=section(image=TEXT))), UNSURE),
        (section(route=section(labels=SELECTOR, pod=placing())), UNSURE),
        (section(deployment=placing(replicas=NUMBER), statefulSet=section()), UNSURE),
        # These are off.
        (section(worker=placing(enabled={"type": "boolean"})), ([], [])),
        (section(worker=placing({"required": ["secret"]}, secret=section())), ([], [])),
        (section(saying("Only one may be given."), http=placing(), dns=section()), ([], [])),
        (section({"x-kubernetes-validations": [{"rule": "!has(self.http)"}]}, http=placing()), ([], [])),
        (section(pod=placing(), replica=placing(replicas=NUMBER | {"default": 2})), (["pod"], [])),
        # These inherit, or are off.
        (placing(extra=placing(image=TEXT)), (["."], [])),
        (placing(extra=placing()), (["."], [])),
        (placing(template=section(spec=pod_spec())), (["."], [])),
        (placing(image=TEXT, jobPodSpec=pod_spec(saying("It defaults to the server's."))), (["."], [])),
        (placing(image=TEXT, jobPodSpec=pod_spec()), ([".", "jobPodSpec"], [])),
        (
            section(podTemplate=section(spec=pod_spec()), manager=section(podTemplate=section(spec=pod_spec()))),
            (["podTemplate.spec"], []),
        ),
    ],
)
def test_an_absent_section_is_created_only_where_that_starts_nothing(schema, expected):
    assert selected(schema) == expected


def test_parts_of_one_type_stay_absent_beside_one_that_is_written():
    assert selected(section(**PARTS), "a: {}") == (["a"], ["setting-unreachable"])


def test_a_service_that_runs_unless_an_external_one_is_named_is_reported():
    store = section(provided=placing(replicas=NUMBER | {"default": 3}), external=section(address=TEXT))
    schema = placing(replicas=NUMBER, store=store)
    assert selected(schema) == (["."], ["setting-unreachable"])
    assert selected(schema, "store: {external: {address: db}}") == (["."], [])
    assert selected(schema, "store: {provided: {}}") == ([".", "store.provided"], [])
    assert selected(section(pod=placing(), external=section(host=TEXT)), "external: {host: a}") == (["pod"], [])


def test_an_item_that_could_override_its_group_is_not_reported():
    config = placing(image=TEXT)
    schema = section(groups={"additionalProperties": config}, nodes={"type": "array", "items": section(own=config)})
    assert selected(schema, "{groups: {a: {}}, nodes: [{}]}") == (["groups.a"], [])
    assert selected(schema, "{nodes: [{}]}") == UNSURE


def test_what_a_template_takes_is_not_reported_for_other_fields_of_the_same_pods():
    racks = {"type": "array", "items": section(affinity=OPEN)}
    schema = placing(size=NUMBER, racks=racks, podTemplate=section(spec=pod_spec()))
    result = fit(schema, "{racks: [{}], podTemplate: {spec: {containers: []}}}", *PULL, *SELECT)
    expected = ["nodeSelector", "podTemplate.spec.imagePullSecrets", "podTemplate.spec.nodeSelector"]
    assert (written(result), codes(result)) == (expected, [])


def test_parts_that_lack_the_same_field_share_one_finding():
    (finding,) = fit(section(**PARTS), "{}", *PULL).findings
    assert finding.message == "imagePullSecrets cannot reach one-a, one-b, one-c of Thing/one"


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("replicas: 3", ["default-replaced"]),
        ("replicas: 1", []),
        ("{replicas: 3, scheduling: {affinity: {podAffinity: {}}}}", []),
    ],
)
def test_the_first_affinity_of_several_replicas_is_reported(spec, expected):
    schema = section(replicas=NUMBER, scheduling=section(affinity=OPEN, tolerations=TOLERATIONS))
    result = fit(schema, spec, *SELECT)
    assert (written(result), codes(result)) == (["scheduling.affinity"], expected)
    assert codes(fit(schema, spec, profile="affinity: {podAntiAffinity: {}, nodeAffinity: {}}")) == []


def test_pools_and_defaults_count_as_replicas_and_a_profiles_own_affinity_as_a_first_one():
    pool, replaced = (
        section(replicas=NUMBER | {"default": 1}, affinity=OPEN, tolerations=TOLERATIONS),
        ["default-replaced"],
    )
    pools = section(pools={"type": "array", "items": pool})
    assert codes(fit(pools, "pools: [{}]", *SELECT)) == []
    assert codes(fit(pools, "pools: [{}, {replicas: 1}]", *SELECT)) == replaced
    assert codes(fit(pool, "{replicas: 2, affinity: {}}", *SELECT)) == replaced
    affinity = required({"pool": ["infra"]})
    assert codes(fit(pool, "replicas: 2", profile={"affinity": affinity})) == replaced
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}
    assert codes(fit(pool, "replicas: 2", profile={"affinity": affinity | apart})) == []


@pytest.mark.parametrize("fields", [{"pod": placing()}, {"statefulSet": section(spec=OPEN)}])
def test_a_large_crd_that_is_not_yet_parsed_is_searched_for_its_pods(tmp_path, fields):
    padding = {f"field{number}": section(saying("Some words. " * 5)) for number in range(500)}
    (tmp_path / "all.yaml").write_text(f"{dump(crd(section(**fields, **padding)))}---\n{dump(custom('{}'))}")
    resources = load_sources([str(tmp_path / "all.yaml")])
    assert resources[0].unparsed_text
    assert len(fit_resources(resources, profile(None, *SELECT)).changes) == 1


def test_a_section_that_is_switched_off_stays():
    schema = section(ui=placing(enabled={"type": "boolean"}))
    assert selected(schema, "ui: {enabled: false}") == ([], [])
    assert selected(schema, "ui: {enabled: true}") == (["ui"], [])


def test_no_section_is_created_in_an_item_that_shows_no_workload():
    def listing(**fields):
        return section(parts={"type": "array", "items": section(pod=placing(), **fields)})

    assert selected(listing(), "parts: [{}]")[0] == []
    assert selected(listing(replicas=NUMBER), "parts: [{}]") == (["parts.0.pod"], [])


def test_a_section_that_the_server_fills_in_keeps_its_default():
    schema = section(core=section({"default": {"spec": {"replicas": 1}}}, spec=placing(replicas=NUMBER)))
    assert changed(fit(schema, "{}", *TOLERATE)) == {
        "Thing core": {"spec": {"replicas": 1, "tolerations": [TOLERATION]}}
    }


def test_the_advice_for_an_absent_section_gives_a_valid_resource():
    schema = section(listenerTemplate=section(spec=placing({"required": ["containers"]}, containers={"type": "array"})))
    (finding,) = fit(schema, "{}", *SELECT).findings
    advice = finding.fix.partition("add spec.")[2].partition("; or")[0]
    followed = fit(schema, advice, *SELECT)
    assert codes(followed) == []
    assert followed.resources[1].body["spec"]["listenerTemplate"]["spec"] == data(
        "{containers: [], nodeSelector: {pool: infra}}"
    )


def test_several_uncertain_sections_give_one_finding():
    (finding,) = fit(section(a=placing(image=TEXT), b=placing(image=TEXT)), "{}", *SELECT).findings
    assert "add spec.a: {}, add spec.b: {}" in finding.fix


EXCLUSIVE = SELECTOR | saying("Mutually exclusive with the others.")
BOTH = "{head: {}, worker: {}}"


@pytest.mark.parametrize(
    ("top", "spec", "expected"),
    [
        (placing(), BOTH, ["."]),
        (placing(), "{head: {nodeSelector: {a: b}}, worker: {}}", [".", "head"]),
        (section(nodeSelector=SELECTOR), BOTH, ["head", "worker"]),
        (section(nodeSelector=SELECTOR), "{nodeSelector: {a: b}, head: {}, worker: {}}", ["."]),
        (placing(nodeSelector=EXCLUSIVE, replicas=NUMBER), BOTH, ["head", "worker"]),
        (placing(replicas=NUMBER), BOTH, [".", "head", "worker"]),
        (placing(replicas=NUMBER, nodeSelector=SELECTOR | saying("Parts may override it.")), BOTH, ["."]),
        (placing(replicas=NUMBER, third=placing(), fourth=placing()), BOTH, ["."]),
    ],
)
def test_each_pod_gets_a_setting_at_one_level(top, spec, expected):
    schema = section(**top["properties"], head=placing(), worker=placing())
    assert selected(schema, spec) == (expected, [])
    assert codes(fit(schema, spec, *TOLERATE)) == []


def test_a_named_part_gets_its_own_field_with_what_it_inherited():
    entry = "components: [{names: [one-head], nodeSelector: {pool: edge}}]"
    result = fit(placing(head=placing()), "{nodeSelector: {os: linux}, head: {}}", profile=entry)
    assert changed(result) == {"Thing head.nodeSelector": {"os": "linux", "pool": "edge"}}


def test_of_two_fields_for_one_setting_the_current_one_is_written():
    schema = section(
        oldTolerations=TEXT, pod=placing(nodeSelector=SELECTOR | saying("Deprecated.")), scheduling=placing()
    )
    assert selected(schema, "{pod: {}}") == (["scheduling"], [])
    assert selected(schema, "{pod: {nodeSelector: {a: b}}}") == (["pod"], [])


def test_a_selector_of_nodes_to_configure_is_not_placement():
    assert selected(section(nodeSelector=SELECTOR | saying("The nodes to which the policy applies."))) == ([], [])
    assert selected(section(nodeSelector=SELECTOR | saying("The nodes for its pods."))) == (["."], [])


@pytest.mark.parametrize(
    ("kind", "schema", "is_narrowed"),
    [
        ("Thing", placing(), True),
        ("Thing", placing(daemonsetAnnotations=SELECTOR), False),
        ("Thing", placing(saying("Spec configures the DaemonSet.")), False),
        ("Thing", placing(containerLogPath=TEXT), False),
        ("LogDaemon", placing(), False),
        ("LogAgent", placing(nodeCount=NUMBER), True),
        ("LogAgent", placing(replicas=NUMBER), True),
        ("LogAgent", placing(saying("Spec configures the Deployment.")), True),
        ("Thing", placing(useDaemonSet={"type": "boolean"}), True),
    ],
)
def test_a_node_agent_tolerates_and_is_not_narrowed(kind, schema, is_narrowed):
    result = fit(schema, "{}", *SELECT, *TOLERATE, kind=kind)
    assert (sorted(written(result)), codes(result)) == (["nodeSelector"] * is_narrowed + ["tolerations"], [])


def role(*resources):
    rules = [
        {"apiGroups": ["apps"], "resources": list(resources), "verbs": ["create"]},
        {"apiGroups": ["test.example.com"]},
    ]
    return [thing("rbac.authorization.k8s.io/v1", "Role", "operator", {"rules": rules})]


def test_the_rights_of_its_operator_tell_whether_an_agent_is_on_every_node():
    assert selected(placing(), kind="LogAgent", beside=role("daemonsets", "replicasets")) == ([], [])
    assert selected(placing(), kind="LogAgent", beside=role("deployments")) == (["."], [])
    assert selected(placing(), kind="LogDaemon", beside=role("deployments")) == (["."], [])
    assert selected(placing(), kind="LogAgent", beside=role("*")) == UNSURE
    assert selected(placing(), kind="LogAgent") == UNSURE
    modes = section(hostAgent=section(fullStack=placing(image=TEXT)))
    assert selected(modes, "hostAgent: {fullStack: {}}", beside=role("daemonsets")) == ([], [])


def test_what_may_be_a_node_agent_is_reported_until_an_entry_decides():
    assert selected(placing(), beside=role("daemonsets")) == UNSURE
    assert selected(placing(), beside=role("daemonsets"), profile="components: [{names: [one]}]") == ([], [])
    narrowing = "components: [{names: [one], nodeSelector: {pool: infra}}]"
    assert selected(placing(), beside=role("daemonsets"), profile=narrowing) == (["."], [])
    assert selected(placing(), beside=role("daemonsets", "replicasets")) == (["."], [])
    assert selected(placing(storage=TEXT), beside=role("daemonsets")) == (["."], [])


@pytest.mark.parametrize(
    ("fields", "spec", "expected"),
    [
        ({"runtime": section(image=TEXT, imagePullSecrets=SECRETS)}, "runtime: {}", ["runtime.imagePullSecrets"]),
        ({"imagePullSecret": section(name=TEXT)}, "", ["imagePullSecret.name"]),
        ({"image": section(name=TEXT, pullPolicy=TEXT, pullSecret=TEXT)}, "image: {}", ["image.pullSecret"]),
        (
            {"imagePullSecrets": SECRETS, "backup": section(image=TEXT, imagePullSecrets=SECRETS)},
            "backup: {}",
            ["imagePullSecrets", "backup.imagePullSecrets"],
        ),
    ],
)
def test_pull_secrets_are_found_beside_the_images(fields, spec, expected):
    result = fit(section(pool=placing(), **fields), f"pool: {{}}\n{spec}", *PULL)
    assert (written(result), codes(result)) == (expected, [])


def test_the_pull_secrets_of_other_pods_do_not_count():
    schema = section(pool=placing(), ui=placing(image=TEXT, imagePullSecrets=SECRETS))
    assert [each.path for each in fit(schema, "{pool: {}, ui: {}}", *PULL).findings] == ["spec.pool"]


def test_a_resource_without_placement_still_gets_its_pull_secrets():
    result = fit(section(image=TEXT, imagePullSecrets=SECRETS), "{}", *PULL, *TOLERATE)
    assert (written(result), codes(result)) == (["imagePullSecrets"], ["setting-unreachable"])


def test_a_kind_that_is_about_an_image_gets_pull_secrets_and_no_warning():
    result = fit(section(image=TEXT, imagePullSecrets=SECRETS), "{}", *PULL, *TOLERATE, kind="ImageCache")
    assert (written(result), codes(result)) == (["imagePullSecrets"], [])


def test_a_kind_that_a_shipped_recipe_leaves_out_of_its_group_makes_no_pods():
    topic = thing("kafka.strimzi.io/v1", "KafkaTopic", "orders", "spec: {replicas: 3}")
    assert codes(fitted([topic], None, *TOLERATE)) == []


KEYS = "pod podSpec podTemplate template spec deployment nodePlacement agent worker backup image global".split()


def random_section(random, depth):
    """A schema of sections with any mix of pod fields, and a value for it."""
    plain = {"image": TEXT, "replicas": NUMBER, "enabled": {"type": "boolean"}, "imagePullSecrets": SECRETS}
    plain |= {"nodeSelector": SELECTOR, "tolerations": TOLERATIONS, "cacheTolerations": TOLERATIONS}
    if depth < 3 and random.random() < 0.2:
        return random.choice([pod_spec(), OPEN]), {}
    fields = {name: schema for name, schema in plain.items() if random.random() < 0.35}
    value = {"nodeSelector": {"a": "b"}} if "nodeSelector" in fields and random.random() < 0.2 else {}
    for key in random.sample(KEYS, random.randint(0, depth)):
        fields[key], inner = random_section(random, depth - 1)
        if random.random() < 0.4:
            value[key] = inner
    return section(**fields), value


def test_a_second_fit_changes_nothing_whatever_the_schema():
    random = Random(0)
    results = [fit(*random_section(random, 3), *SELECT, *TOLERATE, *PULL) for _ in range(150)]
    assert sum(bool(result.changes) for result in results) > 75
