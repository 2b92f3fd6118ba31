"""Tolerations, node selectors, affinity and spread constraints."""

from collections.abc import Iterator

from opfit.objects.cursor import Cursor
from opfit.validation.fault import Fault
from opfit.validation.names import invalid, label_selector, labels, repeats, spelled, value_count

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def placement_faults(pod: Cursor) -> Iterator[Fault]:
    for toleration in (pod / "tolerations").items():
        yield from _toleration(toleration)
    yield from labels(pod / "nodeSelector")
    yield from _node_affinity(pod / "affinity" / "nodeAffinity")
    for sort in (pod / "affinity" / "podAffinity", pod / "affinity" / "podAntiAffinity"):
        for term in (sort / REQUIRED).items():
            yield from _pod_term(term)
        for weighted in (sort / PREFERRED).items():
            yield from _weight(weighted)
            yield from _pod_term(weighted / "podAffinityTerm")
    constraints = list((pod / "topologySpreadConstraints").items())
    for constraint in constraints:
        yield from _spread(constraint)
    pairs = [(each, (each / "topologyKey").value, (each / "whenUnsatisfiable").value) for each in constraints]
    yield from repeats([(pair[0], pair[1:]) for pair in pairs], "a topologyKey with its whenUnsatisfiable")
    if (pod / "priorityClassName").value:
        yield from spelled(pod / "priorityClassName", "name")


def _toleration(toleration: Cursor) -> Iterator[Fault]:
    key, operator, value, effect = (toleration / name for name in ("key", "operator", "value", "effect"))
    if key.value:
        yield from spelled(key, "label key")
    elif operator.value != "Exists":
        yield invalid(operator, "a toleration without a key needs the operator Exists")
    if operator.value != "Exists":
        yield from spelled(value, "label value")
    elif value.value:
        yield invalid(value, "a toleration with the operator Exists takes no value", "remove it, or use Equal")
    if (toleration / "tolerationSeconds").value is not None and effect.value != "NoExecute":
        yield invalid(effect, "tolerationSeconds needs the effect NoExecute")


def _node_affinity(affinity: Cursor) -> Iterator[Fault]:
    terms = affinity / REQUIRED / "nodeSelectorTerms"
    if terms.value == []:
        yield invalid(terms, "needs at least one term")
    for term in terms.items():
        yield from _node_term(term)
        for requirement in (term / "matchExpressions").items():
            yield from (fault for value in (requirement / "values").items() for fault in spelled(value, "label value"))
    for weighted in (affinity / PREFERRED).items():
        yield from _weight(weighted)
        yield from _node_term(weighted / "preference")


def _node_term(term: Cursor) -> Iterator[Fault]:
    for requirement in (term / "matchExpressions").items():
        yield from value_count(requirement, of_nodes=True)
        yield from spelled(requirement / "key", "label key")
    for requirement in (term / "matchFields").items():
        values = list((requirement / "values").items())
        if (requirement / "key").value != "metadata.name":
            yield invalid(requirement / "key", "the only field that can be matched is metadata.name")
        elif (requirement / "operator").value not in ("In", "NotIn") or len(values) != 1:
            yield invalid(requirement, "a field is matched by In or NotIn, with one value")
        else:
            yield from spelled(values[0], "name")


def _weight(weighted: Cursor) -> Iterator[Fault]:
    weight = weighted / "weight"
    if type(weight.value) is int and not 1 <= weight.value <= 100:
        yield invalid(weight, f"{weight.value} must be from 1 to 100")


def _pod_term(term: Cursor) -> Iterator[Fault]:
    yield from label_selector(term / "labelSelector")
    yield from label_selector(term / "namespaceSelector")
    yield from (fault for name in (term / "namespaces").items() for fault in spelled(name, "DNS label"))
    yield from spelled(term / "topologyKey", "label key")
    yield from _label_keys(term, "matchLabelKeys")
    yield from _label_keys(term, "mismatchLabelKeys")
    for key in (term / "matchLabelKeys").items():
        if key.value in (term / "mismatchLabelKeys").sequence:
            yield invalid(key, "is in mismatchLabelKeys too")


def _label_keys(holder: Cursor, field: str) -> Iterator[Fault]:
    if (holder / field).value and (holder / "labelSelector").value is None:
        yield invalid(holder / field, "needs a labelSelector beside it")
    yield from (fault for key in (holder / field).items() for fault in spelled(key, "label key"))


def _spread(constraint: Cursor) -> Iterator[Fault]:
    for number in (constraint / "maxSkew", constraint / "minDomains"):
        if type(number.value) is int and number.value < 1:
            yield invalid(number, f"{number.value} must be at least 1")
    for field in ("topologyKey", "whenUnsatisfiable", "nodeAffinityPolicy", "nodeTaintsPolicy"):
        if (constraint / field).value == "":
            yield invalid(constraint / field, "must not be empty")
    if (constraint / "minDomains").value is not None and (constraint / "whenUnsatisfiable").value != "DoNotSchedule":
        yield invalid(constraint / "minDomains", "needs whenUnsatisfiable: DoNotSchedule")
    yield from label_selector(constraint / "labelSelector")
    yield from _label_keys(constraint, "matchLabelKeys")
