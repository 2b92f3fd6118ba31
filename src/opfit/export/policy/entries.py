"""Which of the profile's `components` entries name a pod.

Entries are layered in Python, so a policy holds the settings of each set of entries that one pod could match.
"""

import re
import string
from fnmatch import fnmatchcase
from itertools import product

from opfit.export.policy.cel import PolicyVariables, bind, literal
from opfit.export.policy.subjects import DAEMON_SETS, PolicySubject
from opfit.fitting.pod_alone import workload_names
from opfit.profile.profile import Profile, ProfileEntry
from opfit.settings.table import SETTINGS

MAX_COMBINATIONS = 100

_WILDCARD = re.compile(r"[*?[]")
_PATTERN_PART = re.compile(r"\[!?+\]?+[^]]*\]|.")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "-._:/"

# This is `workload_names`. A pod without an owner stands for itself.
_OWNER = """object.metadata.?ownerReferences[?0].orValue({
  "kind": "Pod",
  "name": string(object.metadata.?name.orValue(object.metadata.?generateName.orValue("").find(".*[^-]")))})"""
_NAMES = """owner.kind == "ReplicaSet" && owner.name.endsWith(hash)
  ? [owner.name.substring(0, owner.name.size() - hash.size())] :
owner.kind == "ReplicationController" ? [string(object.metadata.?labels.?deploymentconfig.orValue(owner.name))] :
owner.kind == "Job"
  ? [string(owner.name), owner.name.substring(0, owner.name.size() - owner.name.find("-[0-9]{8,}$").size())] :
[string(owner.name)]"""
_HASH = '"-" + string(object.metadata.?labels[?"pod-template-hash"].orValue("?"))'


def admission_entries(profile: Profile) -> dict[int, ProfileEntry]:
    """The entries that have a say in what a new pod gets, by their index."""
    keys = {"replace", *(name for name, setting in SETTINGS.items() if setting.at_admission)}
    return {index: entry for index, entry in enumerate(profile.entries) if keys & entry.values.keys()}


def combinations(profile: Profile) -> list[tuple[int, ...]]:
    """Every set of entries that one pod may match, the empty one first. The search ends past MAX_COMBINATIONS."""
    entries = admission_entries(profile)
    found: list[tuple[int, ...]] = [()]
    for index, entry in entries.items():
        found += [(*others, index) for others in found if all(_may_overlap(entry, entries[each]) for each in others)]
        if len(found) > MAX_COMBINATIONS:
            break
    return found


def matched_entries(variables: PolicyVariables, subject: PolicySubject, profile: Profile) -> str:
    """The list of the indexes of the entries that name the request's pod."""
    if subject is DAEMON_SETS:
        names = variables.add("names", '[string(object.metadata.?name.orValue(""))]')
    else:
        names = variables.add("names", bind("owner", f"dyn({_OWNER})", bind("hash", _HASH, f"\n{_NAMES}")))
    lists = []
    for index, entry in admission_entries(profile).items():
        tests = " || ".join(_matches(pattern) for pattern in entry.names)
        lists.append(f"{names}.exists(name, {tests}) ? {index} : -1")
    return variables.add("entries", "[" + ",\n".join(lists) + "].filter(index, index >= 0)")


def _matches(pattern: str) -> str:
    name = '(request.namespace + "/" + name)' if "/" in pattern else "name"
    if not _WILDCARD.search(pattern):
        return f"{name} == {literal(pattern)}"
    return f"{name}.matches({literal('^' + ''.join(map(_as_regex, _PATTERN_PART.findall(pattern))) + '$')})"


def _as_regex(part: str) -> str:
    """One character, wildcard or bracket of a glob, as the class of the name characters that it takes."""
    if part in ("*", "?"):
        return ".*" if part == "*" else "."
    taken = [character for character in _NAME_CHARACTERS if fnmatchcase(character, part)]
    if len(taken) == 1:
        return re.escape(taken[0])
    return f"[{''.join(map(re.escape, taken))}]" if taken else r"[^\s\S]"


def _may_overlap(one: ProfileEntry, other: ProfileEntry) -> bool:
    """Whether one pod could match both entries. A wrong yes only makes the policy longer."""
    for first, second in product(one.names, other.names):
        (namespace, _, name), (other_namespace, _, other_name) = first.rpartition("/"), second.rpartition("/")
        if _may_share(namespace or "*", other_namespace or "*") and _may_share(name, other_name):
            return True
    return False


def _may_share(pattern: str, other: str) -> bool:
    if not _WILDCARD.search(pattern + other):
        # The pod of a CronJob has two names.
        return pattern in workload_names("Job", other, {}) or other in workload_names("Job", pattern, {})
    start, other_start = (_WILDCARD.split(each)[0] for each in (pattern, other))
    return start.startswith(other_start) or other_start.startswith(start)
