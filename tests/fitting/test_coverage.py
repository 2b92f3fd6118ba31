"""What opfit cannot reach or know is reported, and an operator that hides nothing gets no warning."""

import shutil

import pytest

from opfit.cli import inspect
from opfit.fitting import Context
from opfit.recipes.library import load_recipes
from tests.support.cli import EXAMPLE, opfit, opfit_json
from tests.support.objects import (
    TOLERATE,
    as_yaml,
    codes,
    crd,
    custom,
    data,
    fitted,
    profile_document,
    thing,
    workload,
    write,
)

MIRROR = ("--mirror", "m.test")
RBAC = "rbac.authorization.k8s.io/v1"
DIGEST = "sha256:" + "ab" * 32
CREATES = "{apiGroups: [apps], resources: [deployments], verbs: [create]}"
ACCOUNT = "{kind: ServiceAccount, name: gear, namespace: ns}"
GEAR = workload("env: [{name: HELPER_IMAGE, value: 'quay.io/a/helper:1'}]", "serviceAccountName: gear", name="gear")


def rights(*rules, subject=ACCOUNT, kind="ClusterRole", role="gear"):
    namespace = "ns" if kind == "Role" else ""
    binding = {"subjects": [data(subject)], "roleRef": {"kind": kind, "name": role}}
    return [
        thing(RBAC, kind, "gear", {"rules": list(map(data, rules))}, namespace),
        thing(RBAC, f"{kind}Binding", "gear", binding, namespace),
    ]


def csv(*related, annotations=None, container=None, field="permissions", rule=CREATES):
    manager = workload(container or {}, "serviceAccountName: gear")["spec"]
    strategy = {"deployments": [{"name": "manager", "spec": manager}]}
    strategy[field] = [{"serviceAccountName": "gear", "rules": [data(rule)]}]
    spec = {"install": {"spec": strategy}, "relatedImages": [{"image": image} for image in related]}
    kind = "ClusterServiceVersion"
    return thing("operators.coreos.com/v1alpha1", kind, "gear.v1", {"spec": spec}, annotations=annotations or {})


AGGREGATED = [
    rights()[0] | data("aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}"),
    rights()[1],
    thing(RBAC, "ClusterRole", "part", {"rules": [data(CREATES)]}, "", labels={"a": "b"}),
]


@pytest.mark.parametrize(
    ("rbac", "may_create"),
    [
        (rights(CREATES), True),
        (rights("{apiGroups: [''], resources: [pods], verbs: ['*']}", kind="Role"), True),
        (rights("{apiGroups: ['*'], resources: ['*'], verbs: [create]}"), True),
        (rights(role="cluster-admin"), True),
        (rights("{apiGroups: [operators.coreos.com], resources: [subscriptions], verbs: [create]}"), True),
        (AGGREGATED, True),
        (rights(CREATES, kind="Role", subject="{kind: ServiceAccount, name: gear}"), True),
        (rights(CREATES, subject="{kind: User, name: 'system:serviceaccount:ns:gear'}"), True),
        (rights(CREATES, subject="{kind: Group, name: 'system:serviceaccounts:ns'}"), True),
        (rights(CREATES, subject="{kind: Group, name: 'system:serviceaccounts'}"), True),
        (rights(CREATES, subject="{kind: Group, name: 'system:serviceaccounts:other'}"), False),
        (rights(CREATES, subject="{kind: ServiceAccount, name: gear, namespace: other}"), False),
        (rights(CREATES, subject="{kind: ServiceAccount, name: other, namespace: ns}"), False),
        (rights(CREATES, subject="{kind: User, name: 'system:serviceaccount:ns:other'}"), False),
        (rights(CREATES, subject="{kind: User, name: 'system:serviceaccount:other:gear'}"), False),
        (rights(CREATES, subject="{kind: Group, name: admins}"), False),
        ([*AGGREGATED[:2], thing(RBAC, "ClusterRole", "part", {"rules": [data(CREATES)]}, "")], False),
        ([*rights(role="edit"), thing(RBAC, "ClusterRole", "edit", namespace="")], False),
        (rights(role="view"), False),
        (rights("{apiGroups: [apps], resources: [deployments], verbs: [get, patch]}"), False),
        (rights("{apiGroups: [apps], resources: [deployments], verbs: ['*'], resourceNames: [gear]}"), False),
        (rights("{apiGroups: [test.example.com], resources: ['*'], verbs: ['*']}"), False),
        (rights("{apiGroups: [''], resources: [pods/exec], verbs: [create]}"), False),
    ],
)
def test_an_account_that_may_create_pods(rbac, may_create):
    assert codes(fitted([GEAR, *rbac], None, *TOLERATE)) == (["operands-unknown"] if may_create else [])


@pytest.mark.parametrize(
    ("spec", "is_given"),
    [
        ("images: {mirrors: [{to: m.test}]}", True),
        ("imagePullSecrets: [{name: s}]", True),
        (f"images: {{digests: {{'example.com/app:1': '{DIGEST}', 'quay.io/a/helper:1': '{DIGEST}'}}}}", True),
        ("components: [{names: ['*'], nodeSelector: {a: b}}]", True),
        ("{}", False),
        ("components: [{names: [gear], nodeSelector: {a: b}}]", False),
        ("components: [{names: ['*'], env: [{name: A, value: b}]}]", False),
        ("images: {overrides: [{from: example.com/app, to: o.test/app}]}", False),
    ],
)
def test_unknown_operands_only_concern_settings_for_all_pods(spec, is_given):
    assert codes(fitted([GEAR, *rights(CREATES)], spec)) == (["operands-unknown"] if is_given else [])


def test_the_controller_gets_no_coverage_warnings():
    bodies = [GEAR, *rights(CREATES), custom("image: pilot")]
    assert codes(fitted(bodies, None, *MIRROR, context=Context(is_whole=False))) == []


def test_the_warning_says_what_is_known():
    watches = "{apiGroups: [test.example.com], resources: [things, plains], verbs: [watch]}"
    placed = "properties: {tolerations: {type: array}}"
    schemas = [crd(placed), crd("properties: {size: {type: string}}", "Plain"), crd(placed, "Foreign")]
    (found,) = fitted([GEAR, *rights(CREATES, watches), *schemas], None, *MIRROR, *TOLERATE).findings
    moved, kinds = (line.rpartition(": ")[2] for line in found.message.splitlines()[1:])
    assert (found.object, moved, kinds) == ("Deployment/gear", "quay.io/a/helper:1", "Thing")


def recipes(tmp_path, spec):
    return Context(
        recipes=load_recipes(
            [str(write(tmp_path / "r.yaml", thing("opfit.dev/v1alpha1", "Recipe", "gear", {"spec": data(spec)}, "")))]
        )
    )


def test_a_recipe_covers_its_operator_and_a_job_on_its_account_and_a_framework_does_not(tmp_path):
    hook, other = (
        workload(pod="serviceAccountName: gear", name=kind.lower(), kind=kind) for kind in ("Job", "StatefulSet")
    )
    bodies, match = [GEAR, hook, other, *rights(CREATES)], "versions: ['1'], containers: [{match: {env: HELPER_IMAGE}}]"
    covered = fitted(bodies, None, *TOLERATE, context=recipes(tmp_path, f"{{{match}}}"))
    assert [each.object for each in covered.findings] == ["StatefulSet/statefulset"]
    framework = fitted(bodies, None, *TOLERATE, context=recipes(tmp_path, f"{{framework: true, {match}}}"))
    assert [each.object for each in framework.findings] == ["Deployment/gear", "StatefulSet/statefulset"]
    assert codes(fitted([hook, *rights(CREATES)], None, *TOLERATE)) == ["operands-unknown"]


NEW, OLD = "features.operators.openshift.io/disconnected", "operators.openshift.io/infrastructure-features"


@pytest.mark.parametrize(
    ("bundle", "flags", "expected"),
    [
        (csv(), MIRROR, ["operands-unknown"]),
        (csv(field="clusterPermissions"), MIRROR, ["operands-unknown"]),
        (csv("example.com/app:1", annotations={NEW: "true"}), MIRROR, []),
        (csv("example.com/app:1", annotations={OLD: '["Disconnected", "fips"]'}), MIRROR, []),
        (csv("example.com/app:1", annotations={NEW: "false", OLD: '["disconnected"]'}), MIRROR, ["operands-unknown"]),
        (csv("example.com/app:1", annotations={NEW: "true"}), TOLERATE, ["operands-unknown"]),
        (csv("quay.io/a/b:1", annotations={NEW: "true"}), MIRROR, ["operands-unknown", "image-unreachable"]),
    ],
)
def test_declared_disconnected_support_covers_images_alone(bundle, flags, expected):
    assert codes(fitted([bundle], None, *flags)) == expected


@pytest.mark.parametrize(
    ("related", "env", "is_set"),
    [
        ("quay.io/a/b:1", {}, False),
        ("quay.io/a/b:1", {"X_IMAGE": "quay.io/a/b:1"}, True),
        ("quay.io/a/b:1", {"X_IMAGE": "quay.io/a/b:2"}, False),
        (f"quay.io/a/b@{DIGEST}", {"X_IMAGE": f"quay.io/a/b:1@{DIGEST}"}, True),
        (f"quay.io/a/b:1@{DIGEST}", {"X_IMAGE": "quay.io/a/b:1"}, True),
        ("quay.io/a/b:1", {"X_IMAGE_REPO": "quay.io/a/b"}, True),
        ("quay.io/a/b:1", {"REGISTRY": "quay.io"}, True),
        ("quay.io/a/b:1", {"INIT_REGISTRY": "quay.io/a", "INIT_IMAGE": "init:1"}, False),
        ("quay.io/a/b:1", {"INIT_REGISTRY": "quay.io/a", "INIT_IMAGE": "b:1"}, True),
        ("quay.io/a/b:1", {"X_IMAGE_REPO": "quay.io/a"}, False),
        ("quay.io/a/b:1", {"INIT_REGISTRY": "quay.io/a", "INIT_DB_IMAGE": "init:1"}, False),
        ("quay.io/a/b:1", {"ORIGIN": "quay.io/a", "X_IMAGE": "x"}, True),
        ("quay.io/a/b", {"X_IMAGE": "quay.io/a/b"}, True),
        ("quay.io/a/b", {"X_IMAGE": f"quay.io/a/b@{DIGEST}"}, False),
    ],
)
def test_a_related_image_is_set_by_a_site_or_reported(related, env, is_set):
    container = {"env": [{"name": name, "value": value} for name, value in env.items()]}
    result = fitted([csv(related, container=container, rule="{}")], None, *MIRROR)
    assert codes(result) == ([] if is_set else ["image-unreachable"])
    assert related in [str(pull.mapped.source) for pull in result.images.pulls]


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ("mirrors: [{from: quay.io, to: m.test}]", ["image-unreachable", "image-doubtful", "image-doubtful"]),
        ("mirrors: [{from: ghcr.io, to: m.test}]", ["image-doubtful"]),
        ("{mirrors: [{to: m.test}], keep: [quay.io]}", ["image-doubtful"]),
        ("overrides: [{from: example.com/app, to: o.test/app}]", []),
    ],
)
def test_an_image_is_only_reported_if_the_profile_could_move_it(images, expected):
    bodies = [csv("quay.io/a/b:1", rule="{}"), custom("{a: {source: quay.io/a}, b: {image: pilot}}")]
    assert codes(fitted(bodies, {"images": data(images)})) == expected


IMAGE = "image: {type: string}"
PARTS = "image: {type: object, properties: {repository: {type: string}, tag: {type: string}}}"


@pytest.mark.parametrize(
    ("fields", "spec", "path"),
    [
        (IMAGE, "{}", "spec.image"),
        ("imageName: {type: string}", "{}", "spec.imageName"),
        (IMAGE, "image: quay.io/a/b:1", None),
        ("image: {type: string, default: 'quay.io/a/b:1'}", "{}", None),
        (PARTS, "image: {tag: '1'}", "spec.image"),
        (PARTS, "image: {repository: quay.io/a/b}", None),
        ("machineImage: {type: string}, keepImage: {type: boolean}", "{}", None),
        (f"cache: {{properties: {{{IMAGE}}}}}", "cache: {}", "spec.cache.image"),
        (f"cache: {{properties: {{{IMAGE}}}}}", "cache: {enabled: false}", None),
        (f"cache: {{properties: {{{IMAGE}}}}}", "{}", None),
        (f"{IMAGE}, cache: {{properties: {{{IMAGE}}}}}", "{image: 'quay.io/a/b:1', cache: {}}", None),
        (f"pools: {{items: {{properties: {{{IMAGE}}}}}}}", "pools: [{}]", "spec.pools[0].image"),
        (None, "template: {spec: {containers: [{name: db}]}}", "spec.template.spec.containers[0].image"),
        (None, "{image: 'quay.io/a/b:1', template: {spec: {containers: [{name: db}]}}}", None),
    ],
)
def test_an_image_field_that_nothing_sets(fields, spec, path):
    schemas = [crd(f"properties: {{{fields}}}")] if fields else []
    found = [(each.code, each.path) for each in fitted([*schemas, custom(spec), workload()], None, *MIRROR).findings]
    assert found == ([("image-unreachable", path)] if path else [])


@pytest.mark.parametrize(
    ("other", "supplies"),
    [
        (GEAR, True),
        (csv(container="env: [{name: IMAGE, value: 'a.io/b:1'}]", rule="{}"), True),
        (csv("example.com/app:1", annotations={"containerImage": "a.io/b:1"}, rule="{}"), False),
        (custom("image: 'a.io/b:1'", "two"), False),
        (crd("properties: {image: {default: 'a.io/b:1'}}", "Other"), False),
    ],
)
def test_only_an_image_that_is_given_to_the_operator_can_be_the_default(other, supplies):
    result = fitted([crd(f"properties: {{{IMAGE}}}"), custom("{}"), other], None, *MIRROR)
    assert codes(result) == ([] if supplies else ["image-unreachable"])


@pytest.mark.parametrize(("image", "is_listed"), [("quay.io/a/b", False), ("quay.io/a/b:1", True)])
def test_a_bundles_container_image_is_listed_only_with_a_tag(image, is_listed):
    pulls = fitted([csv(annotations={"containerImage": image})], None, *MIRROR).images.pulls
    assert (image in [str(pull.mapped.source) for pull in pulls]) == is_listed


def test_the_words_of_a_sentence_are_no_fragments():
    assert codes(fitted([custom("imageName: this is no longer used")], None, *MIRROR)) == []


def test_a_lock_that_lacks_an_image():
    def unpinned(bodies, **images):
        result = fitted(bodies, {"images": {"digests": {"example.com/app:1": DIGEST}, **images}})
        return [each.path for each in result.findings if each.code == "image-unpinned"]

    assert unpinned([GEAR]) == ["spec.template.spec.containers[0].env[0].value"]
    assert unpinned([GEAR], keep=["quay.io"]) == unpinned([workload({"image": f"a.io/b@{DIGEST}"})]) == []
    assert unpinned([custom("{hub: example.com, tag: '1', x: {image: app}}")]) == ["spec.hub"]


def test_accept_makes_strict_pass(tmp_path):
    source = write(tmp_path / "in.yaml", GEAR, *rights(CREATES))
    refused = opfit("render", source, *MIRROR, "--strict", status=1)
    acceptance = data(refused.stderr.partition(" add ")[2].partition(" to the profile")[0])
    profile = write(tmp_path / "profile.yaml", profile_document({"accept": [acceptance]}))
    assert opfit("render", source, *MIRROR, "--strict", "-p", profile).stderr == ""


def test_inspect_ends_with_a_verdict_for_each_operator(tmp_path):
    bundle = csv("quay.io/a/b:1")
    source = write(tmp_path / "in.yaml", workload(), bundle, custom("{replicas: 1, x: {image: pilot}}"))
    verdicts = opfit_json("inspect", source)["verdicts"]
    assert [(each["name"], each["covered"], [one["code"] for one in each["unknown"]]) for each in verdicts] == [
        ("app", True, []),
        ("manager", False, ["operands-unknown", "image-unreachable"]),
        ("one", False, ["image-doubtful", "setting-unreachable"]),
    ]
    text = opfit("inspect", source).stdout.partition("VERDICT\n")[2]
    assert [line.partition(",")[0].partition(";")[0] for line in text.splitlines() if line[0] != " "] == [
        "app: covered",
        "manager: not covered",
        "Thing/one: not covered",
    ]


def test_inspect_folds_its_rows_for_a_narrow_terminal_alone(monkeypatch, capfd):
    def printed(columns, is_terminal=True):
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.setattr(inspect, "is_terminal", lambda _: is_terminal)
        inspect.command([EXAMPLE], standalone_mode=False)
        return capfd.readouterr().out

    narrow, piped = printed(70), printed(70, is_terminal=False)
    assert max(map(len, narrow.splitlines())) <= 70 < max(map(len, piped.splitlines()))
    assert narrow.split() == piped.split() and printed(300) == piped


@pytest.mark.parametrize("is_packed", [False, True])
def test_an_image_that_only_a_charts_annotations_list(tmp_path, is_packed):
    listing = as_yaml([{"name": "app", "image": "example.com/app:1"}, {"name": "b", "image": "quay.io/a/b:1"}])
    annotations = {"artifacthub.io/images": listing, "images": "see: the {README"}
    chart = tmp_path / "gear"
    write(chart / "Chart.yaml", {"apiVersion": "v2", "name": "gear", "version": "1.0.0", "annotations": annotations})
    write(chart / "templates" / "app.yaml", workload())
    if is_packed:
        chart = shutil.make_archive(tmp_path / "gear", "gztar", tmp_path, "gear")
    done = opfit("mirror", chart, *MIRROR, "--dry-run")
    assert [line.split()[0] for line in done.stdout.splitlines()[1:]] == ["example.com/app:1", "quay.io/a/b:1"]
    assert (done.stderr.count("[image-unreachable]"), "quay.io/a/b:1" in done.stderr) == (1, True)
