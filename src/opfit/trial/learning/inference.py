"""The fields for pods that an operand makes. It is simulated, so no run shows those pods."""

from collections.abc import Iterator

from opfit.cluster.client import Client
from opfit.fitting import discover
from opfit.fitting.describing import schema_operands
from opfit.fitting.operands import Operand
from opfit.settings.table import PLACEMENT
from opfit.trial.learning.candidates import Candidate
from opfit.trial.learning.facts import Fact, SettingFact
from opfit.trial.learning.subject import Subject
from opfit.trial.observation import ObservedPod, PodKey

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_WORKLOADS = (
    ("", "pods"),
    ("apps", "deployments"),
    ("apps", "statefulsets"),
    ("apps", "daemonsets"),
    ("batch", "jobs"),
)


def may_create_pods(client: Client, pod: ObservedPod) -> bool:
    """Whether its account may create pods in its namespace. Its run has to be still going on."""
    namespace = pod.key.namespace
    user = f"system:serviceaccount:{namespace}:{pod.spec.get('serviceAccountName') or 'default'}"

    def may_create(group: str, plural: str) -> bool:
        wanted = {"namespace": namespace, "verb": "create", "group": group, "resource": plural}
        review = client.request("POST", _REVIEWS, {"spec": {"user": user, "resourceAttributes": wanted}})
        return bool(review["status"]["allowed"])

    return pod.has_settings and any(may_create(*each) for each in _WORKLOADS)


def inferred_facts(subject: Subject, facts: list[Fact], shown: set[Candidate]) -> Iterator[SettingFact]:
    """The components that a resource's schema describes, and whose placement reached none of the observed pods.

    opfit fills these where there is no recipe, so a recipe must not lose them. `shown` are the candidates whose
    markers were seen anywhere.
    """
    if not subject.has_pod_creators:
        return
    astray = shown - {each.candidate for each in facts}
    for resource, crd in subject.definitions.items():
        tried = {each.path: each for each in subject.fields if each.resource is resource and each not in astray}
        for operand in schema_operands(resource, discover([crd, resource])):
            if not isinstance(operand, Operand) or not operand.is_running:
                continue
            places = [tried.get(each.path) for name, each in operand.bindings.items() if name in PLACEMENT]
            if places and all(each and each not in shown for each in places):
                key = PodKey("DaemonSet" if operand.daemon else "Pod", "", operand.name)
                subject.inferred[key] = resource
                fields = filter(None, (tried.get(each.path) for each in operand.bindings.values()))
                yield from (SettingFact(each, key) for each in fields)
