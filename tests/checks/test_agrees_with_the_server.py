from collections import Counter
from random import Random

import pytest

import opfit
from opfit.checks.structure import stored_form
from opfit.data.paths import ABSENT, assign
from opfit.objects.catalog import Catalog
from opfit.objects.crds import is_crd, is_custom, schema_of
from opfit.sources.load import load_sources
from tests.checks import mutations
from tests.support import corpus, generate
from tests.support.objects import crd, custom, resources
from tests.support.processes import eventually
from tests.support.samples import RECIPES, operator_of, resources_for

RULED = crd("""
required: [size]
x-kubernetes-validations:
  - {rule: 'self.size <= self.limit', message: too large}
  - {rule: "!has(self.mode) || self.mode != 'v' || self.tags.all(t, t.startsWith('a'))"}
  - {rule: 'self.size == oldSelf.size'}
  - {rule: 'self.node__dash__name.size() > 0 && self.__namespace__ != "1"'}
properties:
  size: {type: integer, format: int32, minimum: 0, exclusiveMinimum: true}
  limit: {type: integer, default: 100}
  ratio: {type: number, maximum: 100, multipleOf: 2}
  mode: {type: string, enum: [v, '1', fast]}
  node-name: {type: string, pattern: '^[a-z0-9]*$', maxLength: 10}
  namespace: {type: string}
  port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
  tags: {type: array, maxItems: 3, items: {type: string, maxLength: 9}, x-kubernetes-list-type: set}
  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
  loose: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}
  one: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]}
  peers:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [name]
    items: {type: object, required: [name], properties: {name: {type: string, minLength: 1}, ip: {type: string, format: ipv4}}}
""")
RULED_ONE = custom(
    "{size: 2, limit: 80, ratio: 2, mode: fast, node-name: n1, namespace: ns, port: 80, tags: [a, b], free: {a: 1}, loose: [{a: 1}], one: {b: x}, peers: [{name: web, ip: 127.0.0.1}, {name: metrics}]}"
)


def without_descriptions(value):
    """Descriptions are most of a CRD, and of the server's work on it."""
    if isinstance(value, dict):
        is_schema = isinstance(value.get("type"), str)
        return {key: without_descriptions(each) for key, each in value.items() if key != "description" or not is_schema}
    return list(map(without_descriptions, value)) if isinstance(value, list) else value


def define(server, crds):
    for each in crds:
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{each.name}"
        if server.request("GET", path)[0] == 200:
            continue
        server.call(
            "PATCH",
            f"{path}?fieldManager=t",
            assign(without_descriptions(each.body), ("spec", "conversion"), ABSENT),
            content_type="application/apply-patch+yaml",
        )
        eventually(lambda path=path: "Established" in str(server.get(path)["status"].get("conditions")))


def refusal(server, body, crd=None):
    """What a server-side apply says, in the form that install sends."""
    if crd:
        body = stored_form(body, schema_of(crd, body["apiVersion"].split("/")[1]), defaults=False)
    is_namespaced = not crd or crd.outline["spec"]["scope"] == "Namespaced"
    plural = crd.outline["spec"]["names"]["plural"] if crd else f"{body['kind'].lower()}s"
    root = f"/api{'s' * ('/' in body['apiVersion'])}/{body['apiVersion']}{'/namespaces/ns' * is_namespaced}"
    path = f"{root}/{plural}/{body['metadata']['name']}?fieldManager=t"
    # A dry run does not check the node-port range.
    path += "&dryRun=All" * (body["kind"] != "Service")
    status, answer = server.request(
        "PATCH", path, assign(body, ("metadata", "namespace"), "ns"), content_type="application/apply-patch+yaml"
    )
    if status < 300 and body["kind"] == "Service":
        server.call("DELETE", path)
    if status == 404 and crd:
        return eventually(lambda: server.request("GET", f"{root}/{plural}")[0] == 200) and refusal(server, body, crd)
    return answer["message"] if status >= 300 else ""


def compare(server, bodies, crds, count):
    verdicts, disagreements = Counter(), []
    for seed in range(count * generate.SCALE):
        random = Random(seed)
        body, edit = mutations.mutate(random, random.choice(bodies))
        own = Catalog(crds).crd_of(resources([body])[0])
        # The server knows neither of scheduling nor of recipes.
        found = opfit.check([body, *filter(None, [own])], node_port_range=range(30000, 32768)).findings
        beyond = (
            "affinity-contradiction",
            "host-port-clash",
            *(("port-range", "port-conflict", "port-duplicate") if body["kind"] == "KafkaCluster" else ()),
        )
        errors = [each.message for each in found if each.severity == "error" and each.code not in beyond]
        said = refusal(server, body, own)
        verdicts[bool(said)] += 1
        if bool(errors) != bool(said):
            disagreements.append(f"{edit}\n  opfit: {errors}\n  server: {said[:300]}")
    assert not disagreements, "\n".join(disagreements)
    assert min(verdicts[True], verdicts[False]) > count / 4, verdicts


def test_on_mutations_of_the_tests_own_objects(server):
    define(server, crds := resources([RULED]))
    compare(server, [*mutations.OWN, mutations.OWN[0], RULED_ONE], crds, 500)


@corpus.needs_corpus
def test_on_mutations_of_real_objects(server):
    real = load_sources([corpus.source(name) for name in ("keda", "flux", "katib")])
    bodies = [mutations.furnished(each.body) for each in real if each.kind == "Deployment"]
    bodies += [each.body for each in real if each.kind == "Service"]
    names = ("koperator", "rook", "cloudnative-pg", "prometheus-operator", "awx")
    samples = [each for name in names for each in resources_for(name)]
    known = Catalog(each for name in names for each in operator_of(name))
    define(server, crds := list({known.crd_of(each): None for each in samples}))
    compare(server, bodies + opfit.fit(samples, generate.FULL_PROFILE).objects, crds, 200)


@corpus.needs_corpus
@pytest.mark.parametrize("name", RECIPES)
def test_the_server_takes_every_fitted_custom_resource(server, name):
    crds = list(filter(is_crd, operator_of(name)))
    result = opfit.fit([*crds, *resources_for(name), *filter(is_custom, operator_of(name))], generate.FULL_PROFILE)
    fitted = [(each, Catalog(crds).crd_of(each)) for each in resources(result.objects[len(crds) :])]
    define(server, {own for _, own in fitted if own})
    assert {refusal(server, each.body, own) for each, own in fitted if own} == {""}
    assert [each for each in opfit.check(result).findings if each.severity == "error"] == []


@corpus.needs_corpus
@pytest.mark.parametrize("name", corpus.DISTRIBUTIONS)
def test_no_distribution_gets_a_false_error(name):
    loaded = opfit.load(corpus.source(name), *corpus.samples(name))
    for profile in (None, generate.FULL_PROFILE):
        errors = {each.code for each in opfit.check(opfit.fit(loaded, profile)).findings if each.severity == "error"}
        assert errors == ({"api-removed"} if name == "camel-k-olm" else set())
