"""The rules by which a trial reads what it sees. They need no cluster."""

import threading

import pytest

from opfit.actions.release import Release
from opfit.actions.trial import trial_sources
from opfit.fitting import Context, find_workloads, fit
from opfit.recipes.library import Recipes
from opfit.trial import clock
from opfit.trial.learning.candidates import FieldCandidate, with_markers
from opfit.trial.learning.confirming import with_recipe
from opfit.trial.learning.facts import SettingFact, facts_of
from opfit.trial.learning.fields import likely_fields, unlikely_fields
from opfit.trial.learning.gates import changed_fields
from opfit.trial.learning.options import OperatorContainer, names_in
from opfit.trial.learning.recipe import recipe_of
from opfit.trial.learning.subject import Subject
from opfit.trial.observation import Observation, ObservedPod, PodKey
from opfit.trial.signs import waiting_reason
from opfit.trial.staging import stage
from tests.support.objects import TOLERATE, TOLERATION, crd, custom, data, profile, resources, thing, workload, write


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("one-default-worker-3f9a1c07be", "one-default-worker"),
        ("migrate-x7k2p", "migrate"),
        ("helper-pvc-0b1c6f0e-aaaa-4bcd-9e1f-1234567890ab", "helper-pvc"),
        ("db-1-initdb", "db-initdb"),
        ("k8s-s3-cache", "k8s-s3-cache"),
    ],
)
def test_like_pods_share_the_stem_of_their_names(name, stem):
    assert PodKey.of(resources([workload(name=name)])[0]).stem == stem


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ("{}", ""),
        ("{conditions: [{type: Ready, status: 'False', message: no quorum}]}", "Ready is False: no quorum"),
        ("{conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'True'}]}", ""),
        ("{conditions: [{type: Progressing, status: 'True', reason: Rolling}]}", "Progressing is True: Rolling"),
        ("{conditions: {ready: no}}", ""),
        ("{phase: Running}", ""),
        ("{phase: Creating}", "its phase is Creating"),
        ("{state: notReady}", "its state is notReady"),
    ],
)
def test_a_status_says_whether_the_operator_still_waits(status, reason):
    assert waiting_reason({"status": data(status)}) == reason


def test_the_timeout_ends_a_wait_and_also_a_call_that_hangs(monkeypatch):
    monkeypatch.setattr(clock, "_GRACE_SECONDS", 0)
    limit = clock.Clock(0.05)
    with pytest.raises(clock.TimedOut), limit.enforced():
        threading.Event().wait()
    with pytest.raises(clock.TimedOut):
        limit.pause()


def test_names_are_found_among_strings_that_nothing_separates():
    found = names_in(
        [b"bad value: %sCACHE_IMAGEPROXY_IMAGEFailed tolRELATED_IMAGE_DBNot setIMAGE_FILE_DLL\0SUPPORT x_METRICS_PORT"]
    )
    assert {"CACHE_IMAGE", "PROXY_IMAGE", "RELATED_IMAGE_DB", "METRICS_PORT"} <= set(found)
    assert not [name for name in found if "DLL" in name or "SUPPORT" in name]


_HELP = """Usage of /manager:
  -metrics-bind-address string
    \tThe address to bind to. (default "0.0.0.0:8080")
  -w, --webhook-port int   Port (default 9443)
      --sidecar-image string   The sidecar
      --image-pull-policy string
      --enable-image
      --export-dir string
      --set-image string
"""


def test_options_are_read_from_the_help():
    [operator] = find_workloads(resources([workload({"args": ["--set-image=quay.io/other:1"]})]))
    container = OperatorContainer(operator, operator.pod / "containers" / 0, _HELP, [])
    assert [each.name for each in container.image_options([], set())] == ["--sidecar-image"]
    ports = [(each.name, each.form, each.default_port) for each in container.port_options([])]
    assert ports == [("-metrics-bind-address", "0.0.0.0:{port}", 8080), ("--webhook-port", "{port}", 9443)]


def _image(pod):
    return {"containers": [{"name": "main", "image": pod}]}


_TEXT = {"type": "string"}
_TOLERATIONS = {"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


def _object(**fields):
    return {"type": "object", "properties": fields}


# The schema, the resource, the operator as a function from a spec to a pod, and the spec that the recipe then gives.
OPERATORS = {
    "a repository, to which the operator adds the version": (
        _object(baseImage=_TEXT, version=_TEXT),
        {"version": "3"},
        lambda spec: _image(f"{spec.get('baseImage', 'quay.io/acme/db')}:v{spec['version']}"),
        {"version": "3", "baseImage": "reg.test/quay.io/acme/db"},
    ),
    "a registry": (
        _object(registry=_TEXT),
        {},
        lambda spec: _image(f"{spec.get('registry', 'quay.io')}/acme/db:3"),
        {"registry": "reg.test/quay.io"},
    ),
    "a field that would give two containers one image": (
        _object(image=_TEXT),
        {},
        lambda spec: {"containers": [{"name": name, "image": spec.get("image", f"quay.io/{name}:3")} for name in "ab"]},
        {},
    ),
    "an image in three fields": (
        _object(db=_object(repository=_TEXT, image=_TEXT, version=_TEXT)),
        {"db": {"repository": "quay.io/acme", "image": "db", "version": "3"}},
        lambda spec: _image("{repository}/{image}:{version}-ubi".format(**spec["db"])),
        {"db": {"repository": "reg.test/quay.io/acme", "image": "db", "version": "3"}},
    ),
    "a field that hides the user's value in another": (
        _object(tolerations=_TOLERATIONS, db=_object(tolerations=_TOLERATIONS)),
        {"tolerations": [{"key": "own", "operator": "Exists"}], "db": {}},
        lambda spec: _image("reg.test/db:3") | {"tolerations": spec["db"].get("tolerations", spec["tolerations"])},
        {
            "tolerations": [{"key": "own", "operator": "Exists"}],
            "db": {"tolerations": [{"key": "own", "operator": "Exists"}, TOLERATION]},
        },
    ),
    "a map of images, and one of workloads": (
        _object(
            images={"type": "object", "additionalProperties": _TEXT},
            parts={"type": "object", "additionalProperties": _object(tolerations=_TOLERATIONS)},
        ),
        {},
        lambda spec: (
            _image(spec.get("images", {}).get("db/main", "quay.io/acme/db:3")) | spec.get("parts", {}).get("db", {})
        ),
        {"images": {"db/main": "reg.test/quay.io/acme/db:3"}, "parts": {"db": {"tolerations": [TOLERATION]}}},
    ),
    "a list of pools without a schema": (
        None,
        {"pools": [{"name": "fast", "replicas": 1}]},
        lambda spec: _image("reg.test/db:3") | {"tolerations": spec["pools"][0].get("tolerations")},
        {"pools": [{"name": "fast", "replicas": 1, "tolerations": [TOLERATION]}]},
    ),
}


@pytest.mark.parametrize(("schema", "spec", "operate", "fitted_spec"), OPERATORS.values(), ids=OPERATORS)
def test_markers_give_a_recipe_that_fits(schema, spec, operate, fitted_spec):
    [resource] = resources([custom(spec)])

    def observe(given):
        body = workload(name="one-db", kind="Pod") | {"spec": operate(given.body["spec"])}
        [pod] = resources([body])
        return Observation({PodKey.of(pod): ObservedPod(PodKey.of(pod), pod, pod, resource)}, resources=[resource])

    unmarked, whole = observe(resource), schema and _object(spec=schema)
    candidates = likely_fields(
        resource, whole, {image for pod in unmarked.pods.values() for image in pod.images.values()}
    ) or unlikely_fields(resource, whole, unmarked.pods.values())
    facts = facts_of(candidates, unmarked, observe(with_markers([resource], candidates)[0]))
    recipe = recipe_of(Subject("things", [], unmarked, {}, {resource: whole}, candidates), facts)
    context = Context(recipes=with_recipe(Recipes(), recipe))
    fitted = fit([resource], profile({}, "--mirror", "reg.test", *TOLERATE), context)
    assert fitted.resources[0].body["spec"] == fitted_spec


def test_a_recipe_says_what_every_observed_resource_had():
    given = resources(
        [
            custom("{db: {}, cache: {enabled: false}, ui: {disabled: true}}"),
            custom("{db: {}, ui: {disabled: true}}", name="two"),
        ]
    )
    [pod] = resources([workload(name="one-db", kind="Pod") | {"spec": _image("db")}])
    unmarked = Observation({PodKey.of(pod): ObservedPod(PodKey.of(pod), pod, pod, given[0])}, resources=given)
    path = ("spec", "db", "tolerations")
    fact = SettingFact(FieldCandidate(resource=given[0], role="tolerations", path=path, pattern=path), PodKey.of(pod))
    [entry] = recipe_of(Subject("things", [], unmarked), [fact])["spec"]["resources"]
    assert entry["observedWhen"] == ["spec.db", "spec.ui.disabled=true"]


def test_a_label_that_changes_with_the_pod_is_left_out():
    [resource] = resources([custom("{}")])

    def observe(digest):
        body = workload(name="db", kind="Pod") | {"spec": _image("db")}
        body["metadata"]["labels"] = {"app": "db", "hash": digest}
        [pod] = resources([body])
        return Observation({PodKey.of(pod): ObservedPod(PodKey.of(pod), pod, pod, resource)}, resources=[resource])

    subject = Subject("things", [], observe("aQxK"))
    subject.note_labels(observe("ZtoW"))
    assert recipe_of(subject, [])["spec"]["resources"][0]["components"][0]["labels"] == {"app": "db"}


@pytest.mark.parametrize(("toleration", "is_reported"), [({}, False), ({"effect": "NoExecute"}, True)])
def test_pods_that_tolerate_everything_need_no_field_for_it(toleration, is_reported):
    [resource] = resources([custom("{}")])
    spec = _image("db") | {"tolerations": [{"operator": "Exists"} | toleration]}
    [pod] = resources([workload(name="db", kind="Pod") | {"spec": spec}])
    unmarked = Observation({PodKey.of(pod): ObservedPod(PodKey.of(pod), pod, pod, resource)}, resources=[resource])
    context = Context(recipes=with_recipe(Recipes(), recipe_of(Subject("things", [], unmarked), [])))
    assert bool(fit([resource], profile({}, *TOLERATE), context).findings) is is_reported
    assert fit([resource], profile({"replace": ["tolerations"]}, *TOLERATE), context).findings


def test_a_plain_list_of_secrets_is_tried_for_pull_secrets():
    schema = _object(spec=_object(secrets={"type": "array", "items": _TEXT, "description": "For access."}))
    [found] = unlikely_fields(resources([custom("{}")])[0], schema, [])
    assert (found.role, found.spelling) == ("imagePullSecrets", "names")


def test_a_real_pod_is_never_deleted_before_its_process_has_ended():
    given = resources([workload(pod="terminationGracePeriodSeconds: 0")])
    [operator] = stage(fit(given, profile({})), lambda wanted, _: str(wanted)).real.values()
    assert operator.body["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] == 1


def test_a_cluster_service_version_is_an_operand_where_olm_is_on_trial(tmp_path):
    deployment = {"name": "server", "spec": workload()["spec"]}
    csv = thing(
        "operators.coreos.com/v1alpha1",
        "ClusterServiceVersion",
        "a.v1",
        {"spec": {"install": {"spec": {"deployments": [deployment]}}}},
    )
    definition = crd({}, "ClusterServiceVersion")
    definition["spec"]["group"] = "operators.coreos.com"

    def staged(*bodies):
        release = Release(sources=[str(write(tmp_path / "in.yaml", *bodies))])
        staging = stage(release.fit(trial_sources(release)), lambda wanted, _: str(wanted))
        return [each.kind for each in staging.real], [each.kind for each in staging.late]

    assert staged(csv) == (["Deployment"], [])
    assert staged(csv, definition) == ([], ["ClusterServiceVersion"])


def test_a_gate_names_the_fields_that_its_defaults_change():
    key, other = PodKey("Job", "a", "b"), PodKey("Job", "a", "c")
    places = [("spec", "containers", "main", "env", "A"), ("spec", "hostNetwork"), ("replicas",), "presence"]
    effects = {*((key, each) for each in places), (other, ("spec", "volumes"))}
    assert changed_fields(effects, {key}) == ["env", "hostNetwork", "replicas"]
