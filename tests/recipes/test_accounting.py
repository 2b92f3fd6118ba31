"""A recipe hides only the warnings that it accounts for."""

import pytest

from opfit.actions.draft_recipe import draft_recipe
from opfit.actions.release import Release
from opfit.fitting.describing import schema_fields, sections_of, switches_off
from opfit.objects.crds import schema_of
from tests.fitting.test_coverage import CREATES, GEAR, MIRROR, RBAC, rights
from tests.fitting.test_unknown_resources import NUMBER, TEXT, placing, section
from tests.recipes.test_drafts import with_recipe
from tests.support.objects import (
    TOLERATE,
    TOLERATION,
    changed,
    codes,
    crd,
    custom,
    fitted,
    resources,
    thing,
    workload,
    write,
)

OPERATOR = [GEAR, *rights(CREATES)]
MATCH = "match: {env: HELPER_IMAGE}"
THING = "match: {group: test.example.com, kind: Thing}"


def recipe(tmp_path, spec):
    head = "apiVersion: opfit.dev/v1alpha1\nkind: Recipe\nmetadata: {name: gear}"
    return with_recipe(tmp_path, f"{head}\nspec: {{versions: ['>=0'], {spec}}}\n")


def test_a_draft_hides_no_warning_about_its_resources(tmp_path):
    operator = workload(pod="serviceAccountName: gear")
    bodies = [operator, *rights(CREATES), crd(section(image=TEXT, runner=placing(image=TEXT))), custom("{}")]
    text = draft_recipe(Release(sources=[str(write(tmp_path / "in.yaml", *bodies))]))

    def found(context):
        return sorted(codes(fitted(bodies, None, *MIRROR, *TOLERATE, context=context)))

    assert (
        found(with_recipe(tmp_path, text))
        == found(None)
        == ["image-unreachable", "operands-unknown", "setting-unreachable"]
    )
    assert found(with_recipe(tmp_path, text.replace("  draft: true\n", ""))) == [
        "image-unreachable",
        "setting-unreachable",
    ]


def test_a_section_that_a_recipe_leaves_out_is_reported_and_stays(tmp_path):
    context = recipe(
        tmp_path,
        f"resources: [{{{THING}, components: [{{name: a, at: spec.a, fields: {{tolerations: tolerations}}}}]}}]",
    )
    result = fitted(
        [crd(section(a=placing(), b=placing())), custom("{a: {}, b: {}}")], None, *TOLERATE, context=context
    )
    assert (list(changed(result)), [each.path for each in result.findings]) == (["Thing a.tolerations"], ["spec.b"])


def test_a_recipe_that_only_gives_ports_covers_no_pods(tmp_path):
    context = recipe(tmp_path, f"containers: [{{{MATCH}, ports: [{{port: 80, fixed: compiled in}}]}}]")
    (finding,) = fitted(OPERATOR, None, *TOLERATE, context=context).findings
    assert finding.code == "operands-unknown"
    assert "opfit trial" in finding.fix


def test_the_fix_for_a_draft_is_to_finish_it(tmp_path):
    context = recipe(tmp_path, f"observed: true, draft: true, containers: [{{{MATCH}}}]")
    (finding,) = fitted(OPERATOR, None, *TOLERATE, context=context).findings
    assert "the recipe gear is a draft" in finding.message
    assert finding.fix.startswith("remove `draft`")


def observed(tmp_path, image="example.com/app:1"):
    part = "{name: a, at: spec.pod, create: true, fields: {tolerations: tolerations}}"
    kind = f"{{{THING}, observedSections: [spec.pools.*, spec.decoy], components: [{part}]}}"
    return recipe(tmp_path, f"observed: true, containers: [{{{MATCH}, observedImage: '{image}'}}], resources: [{kind}]")


@pytest.mark.parametrize(
    ("resource", "unseen"),
    [
        (custom("{pools: [{size: 3, resources: {limits: {}}}], decoy: {}, debug: false}"), None),
        (custom("{pod: {}}"), None),
        (custom("{backup: {s3: {}}}"), "no trial saw spec.backup of Thing/one,"),
        (custom("{pools: [{sidecar: true}]}"), "no trial saw spec.pools.*.sidecar of Thing/one,"),
        (custom("{deploymentModel: Kafka}"), "no trial saw spec.deploymentModel of Thing/one,"),
        (custom("{}", kind="Restore"), "no trial saw Restore/one,"),
    ],
)
def test_a_learned_recipe_covers_what_its_trial_saw(tmp_path, resource, unseen):
    result = fitted([*OPERATOR, crd(section(decoy=placing())), resource], None, *TOLERATE, context=observed(tmp_path))
    assert codes(result) == (["operands-unknown"] if unseen else [])
    assert all(unseen in each.message for each in result.findings)
    assert "Thing decoy.tolerations" not in changed(result)


@pytest.mark.parametrize(
    ("spec", "lacking"),
    [
        ("{db: {}, cache: {enabled: false}}", []),
        ("{cache: {enabled: false}}", ["Thing/one without spec.db"]),
        ("{db: {}}", ["Thing/one without spec.cache.enabled=false"]),
        ("{db: {}, cache: {enabled: true}}", ["spec.cache.enabled of Thing/one"]),
    ],
)
def test_a_learned_recipe_does_not_cover_a_resource_that_lacks_what_the_trial_had(tmp_path, spec, lacking):
    seen = "observedSections: [spec.db, spec.cache], observedWhen: [spec.db, spec.cache.enabled=false]"
    context = recipe(tmp_path, f"observed: true, containers: [{{{MATCH}}}], resources: [{{{THING}, {seen}}}]")
    findings = fitted([*OPERATOR, custom(spec)], None, *TOLERATE, context=context).findings
    assert [each.message.partition("no trial saw ")[2].partition(", so")[0] for each in findings] == lacking


def test_components_get_their_items_in_a_list(tmp_path):
    fields = "create: true, fields: {tolerations: tolerations, nodeSelector: pod.where, imagePullSecrets: spec.secrets}"
    parts = ", ".join(
        f"{{name: {each}, at: spec.parts, entry: {{name: '{{name}}-{each}'}}, {fields}}}" for each in "abc"
    )
    context = recipe(tmp_path, f"resources: [{{{THING}, components: [{parts}]}}]")
    flags = (*TOLERATE, "--node-selector", "pool=x", "--pull-secret", "s")
    given = custom("{parts: [{name: other}, {name: one-b, size: 2}]}")
    [result] = fitted([given], None, *flags, context=context).resources
    placed = {"tolerations": [TOLERATION], "pod": {"where": {"pool": "x"}}}
    items = [{"name": "one-b", "size": 2}, {"name": "one-a"}, {"name": "one-c"}]
    assert result.body["spec"] == {
        "parts": [{"name": "other"}, *(each | placed for each in items)],
        "secrets": [{"name": "s"}],
    }
    assert fitted([result.body], None, *flags, context=context).changes == []
    assert (
        fitted([given], None, "--pull-secret", "s", context=context).resources[0].body["spec"]["parts"]
        == given["spec"]["parts"]
    )


def test_a_learned_recipe_warns_of_another_image_and_not_of_another_registry(tmp_path):
    assert codes(fitted(OPERATOR, None, *TOLERATE, context=observed(tmp_path, "example.com/app:2"))) == [
        "recipe-version"
    ]
    assert codes(fitted(OPERATOR, None, *MIRROR, context=observed(tmp_path, "other.test/app:1"))) == []


def test_a_doubtful_image_is_no_finding_where_it_is_off_or_a_trial_saw_it(tmp_path):
    on, off = (custom(f"decoy: {{image: helper, enabled: {state}}}") for state in ("null", "false"))
    assert codes(fitted([on], None, *MIRROR)) == ["image-doubtful"]
    assert codes(fitted([off], None, *MIRROR)) == []
    assert codes(fitted([on], None, *MIRROR, context=observed(tmp_path))) == []


def test_the_sections_of_a_resource():
    (resource,) = resources([custom("{a: {b: true, c: 1}, pools: [{}, {}], nodeSelector: {x: y}, 'a.b': {}}")])
    assert sections_of(resource) == ["spec.a", "spec.a.b", "spec.pools.*"]


def test_the_fields_of_a_schema():
    pools = {"type": "array", "items": placing(replicas=NUMBER)}
    (definition,) = resources(
        [crd(section(registry=TEXT, image=section(name=TEXT, tag=TEXT), job=placing(), pools=pools))]
    )
    found = {
        ".".join(each.section + each.path): (each.role, each.is_creatable)
        for each in schema_fields(schema_of(definition, "v1"))
    }
    assert set(found.items()) >= {
        ("spec.registry", ("registry", True)),
        ("spec.image.name", ("image", False)),
        ("spec.image.tag", ("tag", False)),
        ("spec.job.tolerations", ("tolerations", True)),
        ("spec.pools.*.nodeSelector", ("nodeSelector", False)),
    }


def creating(group, resource, verbs="create"):
    return f"{{apiGroups: [{group}], resources: ['{resource}'], verbs: [{verbs}]}}"


OWNER = [
    crd(placing()),
    workload(name="owner"),
    thing(RBAC, "ClusterRole", "owner", f"rules: [{CREATES}, {creating('test.example.com', 'things', 'watch')}]", ""),
    thing(
        RBAC,
        "ClusterRoleBinding",
        "owner",
        "{roleRef: {kind: ClusterRole, name: owner}, subjects: [{kind: ServiceAccount, name: default, namespace: ns}]}",
        "",
    ),
]


@pytest.mark.parametrize(
    ("rules", "beside", "is_reported"),
    [
        ([creating("monitoring.coreos.com", "prometheuses")], [], True),
        ([creating("monitoring.coreos.com", "servicemonitors")], [], False),
        ([creating("monitoring.coreos.com", "*")], [], False),
        ([creating("test.example.com", "things")], OWNER, True),
        ([creating("test.example.com", "things")], OWNER[:1], False),
        (
            [creating("test.example.com", "things"), creating("test.example.com", "things/status", "update")],
            OWNER,
            False,
        ),
    ],
)
def test_the_right_to_create_the_resources_of_another_operator(rules, beside, is_reported):
    result = fitted([GEAR, *rights(*rules), *beside], None, *TOLERATE)
    assert ("Deployment/gear" in [each.object for each in result.findings]) == is_reported


def test_modes_and_switches_that_are_off_are_conditions():
    [resource] = resources(
        [custom("{mode: agent, level: info, a: {enabled: false}, b: {enabled: true, disabled: false}}")]
    )
    assert switches_off(resource) == ["spec.mode=agent", "spec.a.enabled=false"]
