"""Admission decodes only a part of each pod. Its patch must still give what fitting the whole pod gives."""

import base64
import json
from functools import reduce

import pytest

from opfit.audit.engine import Auditor
from opfit.audit.owners import SavedObjects
from opfit.controller.admission.pod_fields import PODS
from opfit.controller.admission.pods import PodFitter
from opfit.controller.cache import Cache
from opfit.controller.scope import CaSource, ProfileScope
from opfit.controller.volumes import Volumes
from opfit.data.paths import ABSENT, assign
from opfit.fitting import Context
from opfit.fitting.pod_alone import PodMatch, pod_settings
from opfit.objects.resource import Resource
from opfit.recipes.library import Recipes
from opfit.settings.table import SETTINGS
from tests.support.objects import data, fitted, profile, profile_document, required, workload

VALUES = data("""
imagePullSecrets: [{name: b}]
tolerations: [{key: b, operator: Exists}]
nodeSelector: {b: b}
topologySpreadConstraints: [{topologyKey: b, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
priorityClassName: b
hostAliases: [{ip: 192.0.2.1, hostnames: [b]}]
runtimeClassName: b
imagePullPolicy: Always
labels: {b: b}
annotations: {b: b}
proxy: {https: 'http://proxy.test'}
caBundle: {configMap: b}
defaultResources: {requests: {cpu: 1, memory: 1Gi}}
podSecurity: restricted
""") | {"affinity": required({"b": ["b"]})}
POD = workload(
    "{env: [{name: A, value: a}], resources: {limits: {memory: 1Mi}}, volumeMounts: [{name: a, mountPath: /a}], securityContext: {runAsUser: 1}}",
    """{initContainers: [{name: init, image: a}], volumes: [{name: a, emptyDir: {}}], imagePullSecrets: [{name: a}],
        tolerations: [{key: a, operator: Exists}], nodeSelector: {a: a}, securityContext: {fsGroup: 1}}""",
    kind="Pod",
)


def fitter(spec):
    scope = ProfileScope("home")
    scope.see_profile(("", "test"), profile_document(spec | {"namespaces": ["ns"]}))
    scope.see_ca_source("ns", CaSource.of(VALUES["caBundle"]), is_present=True)
    return PodFitter(scope, Cache(), Recipes(), {}, Volumes())


def admitted(pod, spec):
    patch = fitter(spec).pod_patch(PODS.decode(json.dumps(pod)), "ns")
    for operation in json.loads(base64.b64decode(patch) or "[]"):
        steps = operation["path"].split("/")[1:]
        path = tuple(int(step) if step.isdigit() else step.replace("~1", "/") for step in steps)
        pod = assign(pod, path, operation.get("value", ABSENT))
    return pod


@pytest.mark.parametrize("name", [name for name, row in SETTINGS.items() if row.at_admission])
@pytest.mark.parametrize("in_entry", [False, True])
def test_every_row_of_the_table_reaches_a_pod(name, in_entry):
    spec = {"components": [{"names": ["app"], name: VALUES[name]}]} if in_entry else {name: VALUES[name]}
    expected = assign(
        fitted([POD], spec, context=Context(is_whole=False)).resources[0].body,
        ("metadata", "annotations", "opfit.dev/profiles"),
        "test",
    )
    assert admitted(POD, spec) == expected
    assert admitted(expected, spec) is expected


OWNERS = data("[{kind: StatefulSet, name: app}, {kind: Thing, name: other, controller: true}]")


@pytest.mark.parametrize(
    ("created", "stored"),
    [
        ({}, {("spec", "nodeName"): "a", ("spec", "volumes", 1, "configMap", "defaultMode"): 420}),
        ({("spec", "nodeName"): "a"}, {("metadata", "managedFields"): [{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]}),
        ({("metadata", "name"): ABSENT, ("metadata", "generateName"): "app-"}, {("metadata", "name"): "app-x7k2p"}),
        ({("metadata", "name"): "p", ("metadata", "ownerReferences"): OWNERS}, {}),
    ],
    ids=["defaults", "pinned", "generated-name", "two-owners"],
)
def test_the_status_and_audit_take_a_pod_that_was_admitted_for_fitted(created, stored):
    entry = {"names": ["app"], "nodeSelector": {"pool": "own"}}
    spec = {"caBundle": VALUES["caBundle"], "nodeSelector": {"pool": "common"}, "components": [entry]}

    def with_fields(pod, fields):
        return reduce(lambda body, field: assign(body, *field), fields.items(), pod)

    def verdicts(pod):
        auditor = Auditor(profile(spec), Recipes(), SavedObjects([]), frozenset())
        auditor.add(Resource(pod))
        return fitter(spec).is_missed(pod), bool(auditor.report(lists_images=False).workloads)

    pod = with_fields(admitted(with_fields(POD, created), spec), stored)
    assert verdicts(pod) == (False, False)
    assert verdicts(assign(pod, ("spec", "containers", 0, "env"), [])) == (True, True)


def test_a_condition_sees_the_whole_pod():
    on_host = assign(POD, ("spec", "hostPID"), True)
    assert admitted(on_host, {"podSecurity": "restricted"}) is on_host


def test_an_image_volume_is_moved_and_its_original_is_noted():
    pod = workload(pod="{volumes: [{name: a, emptyDir: {}}, {name: b, image: {reference: 'a.io/b:1'}}]}", kind="Pod")
    annotations = admitted(pod, {"images": {"mirrors": [{"to": "m.test"}]}})["metadata"]["annotations"]
    assert annotations["image-volume.opfit.dev/b"] == "a.io/b:1=m.test/a.io/b:1"


@pytest.mark.parametrize(
    "entry, has, entries",
    [
        ("{nodeSelector: {pool: db}, imagePullSecrets: [{name: db}]}", "{nodeSelector: {pool: db}}", (0,)),
        ("{nodeSelector: {pool: db}, imagePullSecrets: [{name: db}]}", "{}", ()),
        ("{imagePullSecrets: [{name: db}]}", "{nodeSelector: {pool: web}}", ()),
        ("{priorityClassName: high}", "{priorityClassName: high}", (0,)),
    ],
)
def test_a_pod_is_taken_for_an_unlabelled_operands_only_if_it_shows_that_operands_settings(entry, has, entries):
    top = {"nodeSelector": {"pool": "web"}, "priorityClassName": "low"}
    wanted = profile(top | {"components": [{"names": ["db"]} | data(entry)]})
    settings = pod_settings(workload(pod=has, kind="Pod"), wanted, PodMatch((), False, ((0,),)))
    assert settings == wanted.settings_of(entries).at_admission(is_pinned=False)
