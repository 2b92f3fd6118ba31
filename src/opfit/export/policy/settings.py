"""The profile's pod settings as patches, for each kind of request and each set of entries that a pod may match."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain

from opfit.export.policy import merges
from opfit.export.policy.cel import PolicyVariables, bind, joined, literal, only_if, patch
from opfit.export.policy.entries import admission_entries, combinations, matched_entries
from opfit.export.policy.subjects import DAEMON_SETS, EPHEMERAL_CONTAINERS, PODS, PolicySubject
from opfit.fitting.pod_alone import DERIVED_FIELDS, ephemeral_edits
from opfit.profile.profile import Profile
from opfit.settings.affinity import NODE_TERMS
from opfit.settings.merge import by_key, where_unset
from opfit.settings.setting import Edit, Setting, Target
from opfit.settings.table import SETTINGS

_TARGETS = (Target.POD, Target.EVERY_CONTAINER, Target.METADATA)

# This is `is_pinned`, or the pod of a DaemonSet.
_NAMES_NODES = """
  term.?matchFields.orValue([]).exists(each, each.key == "metadata.name" && each.operator == "In")
  || term.?matchExpressions.orValue([]).exists(each, each.key == "kubernetes.io/hostname" && each.operator == "In")"""
_IS_PINNED = """has(object.spec.nodeName)
|| object.metadata.?ownerReferences[?0].?kind.orValue("") == "DaemonSet"
|| object.spec.?nodeSelector[?"kubernetes.io/hostname"].orValue("") != ""
|| """ + bind(
    "terms",
    f"object.spec.?affinity.?{'.?'.join(NODE_TERMS)}.orValue([])",
    f"terms.size() > 0 && terms.all(term, {_NAMES_NODES})",
)


def uncarried_settings(profile: Profile) -> list[Setting]:
    """The settings that a policy leaves out. It carries each one whole or not at all."""
    edits = (edit for entries in combinations(profile) for edit in profile.settings_of(entries).edits)
    uncarried = {edit.setting: None for edit in edits if not _can_carry(edit)}
    return list(uncarried if _has_its_ca_bundles(profile) else uncarried | {SETTINGS["caBundle"]: None})


def _has_its_ca_bundles(profile: Profile) -> bool:
    """Whether each pod can mount its CA. The export makes one ConfigMap, in the namespaces that it knows."""
    own = [bundle for bundle in profile.values_of("caBundle") if bundle.get("pem")]
    knows_namespaces = bool(profile.namespaces) and profile.namespace_selector is None
    return all(knows_namespaces and bundle == profile.spec.get("caBundle") for bundle in own)


def _can_carry(edit: Edit) -> bool:
    return edit.setting.at_admission and edit.target in _TARGETS and merges.can_carry(edit)


def setting_patches(variables: PolicyVariables, subject: PolicySubject, profile: Profile) -> list[str]:
    """Expressions for lists of patches. There is none where the profile sets nothing in this kind of request."""
    writer = _PatchWriter(variables, subject, profile)
    by_entries = {entries: lists for entries in combinations(profile) if (lists := writer.patches(entries))}
    if not by_entries or not admission_entries(profile):
        return by_entries.get((), [])
    matched = matched_entries(variables, subject, profile)
    choices = (only_if(f"{matched} == {list(entries)}", " + ".join(lists)) for entries, lists in by_entries.items())
    return [variables.add("settingPatches", joined(choices))]


class _PatchWriter:
    """Writes the patches of one kind of request."""

    def __init__(self, variables: PolicyVariables, subject: PolicySubject, profile: Profile) -> None:
        self._variables, self._subject, self._profile = variables, subject, profile
        self._uncarried = uncarried_settings(profile)

    def patches(self, entries: tuple[int, ...]) -> list[str]:
        free, pinned = (self._by_field(entries, is_pinned=each) for each in (False, True))
        lists = []
        for field in dict.fromkeys(chain(free, pinned)):
            for_free, for_pinned = (joined(self._field_patches(each.get(field, []))) for each in (free, pinned))
            expression = for_free
            if for_free != for_pinned:
                expression = f"{self._variables.add('isPinned', _IS_PINNED)} ? {for_pinned} : {for_free}"
            lists.append(self._variables.add(f"{field[1]}Patches", expression))
        return lists

    def _by_field(self, entries: tuple[int, ...], *, is_pinned: bool) -> dict[tuple[Target, str], list[Edit]]:
        settings = self._profile.settings_of(entries, daemon=self._subject is DAEMON_SETS)
        edits = settings.at_admission(is_pinned=is_pinned and self._subject is PODS).edits
        fields: dict[tuple[Target, str], list[Edit]] = {}
        for edit in ephemeral_edits(edits) if self._subject is EPHEMERAL_CONTAINERS else edits:
            if edit.setting not in self._uncarried:
                fields.setdefault((edit.target, edit.field), []).append(edit)
        return fields

    def _field_patches(self, edits: list[Edit]) -> Iterator[str]:
        """The patches for edits that are all of one field."""
        if not edits:
            return
        subject, field = self._subject, edits[0].field
        if edits[0].target is Target.EVERY_CONTAINER:
            for each in subject.containers:
                pointer = subject.item_pointer(each.field, field)
                if edits[-1].value is None:
                    wanted, write = f"{each.condition} && has(c.{field})", patch(pointer)
                else:
                    wanted, write = each.condition, patch(pointer, self._value(edits, "c"))
                yield f"{subject.items(each.field)}.transformList(i, c, {wanted}, {write})"
            return
        section = "metadata" if edits[0].target is Target.METADATA else "spec"
        holder, pointer = subject.value(section), subject.pointer(section, field)
        if edits[-1].value is None:
            yield only_if(f"has({holder}.{field})", f"[{patch(pointer)}]")
        elif len(edits) == 1 and not edits[0].condition and (additions := merges.additions(edits[0])):
            yield self._appended(edits[0], additions)
        else:
            value = self._value(edits, holder)
            write = f"[{patch(pointer, value)}]"
            yield f"({is_done} ? [] : {write})" if (is_done := _is_done(edits, f"{holder}.?{field}")) else write
        if subject is PODS and section == "spec":
            # The API server worked these out from the former value, and does so again only if they are absent.
            is_changed = f'{holder}.?{field}.orValue("") != {literal(edits[-1].value or "")}'
            for derived in DERIVED_FIELDS.get(field, ()):
                yield only_if(
                    f"has({holder}.{derived}) && {is_changed}", f"[{patch(subject.pointer('spec', derived))}]"
                )

    def _appended(self, edit: Edit, additions: str) -> str:
        field, subject = self._subject.value("spec", edit.field), self._subject
        items = bind(
            "present", field, f"{additions}.map(item, {patch(subject.pointer('spec', edit.field, '-'), 'item')})"
        )
        if subject is DAEMON_SETS and edit.field == "imagePullSecrets":
            # A pod gets its ServiceAccount's pull secrets only while it has none, so ours wait for the pod's admission.
            return only_if(f"has({field})", items)
        whole = patch(subject.pointer("spec", edit.field), literal(edit.applied_to(None)))
        return f"(has({field}) ? {items} : [{whole}])"

    def _value(self, edits: list[Edit], holder: str) -> str:
        """The field after each of the edits in turn."""

        def after(present: str, edit: Edit) -> str:
            if edit.value is None:
                return empty
            merged = merges.merged(edit)
            if condition := merges.condition(edit, self._subject.value("spec")):
                merged = f"{condition} ? dyn({merged}) : present"
            return merged if merged == literal(edit.value) else bind("present", f"dyn({present})", merged)

        empty = "[]" if isinstance(edits[0].value, list) else "{}"
        return reduce(after, edits, f"{holder}.?{edits[0].field}.orValue({empty})")


def _is_done(edits: list[Edit], field: str) -> str:
    """A quick test that a field of strings needs no patch, where there is one. Each pod passes the policy twice."""
    wanted = edits[0].value
    if len(edits) == 1 and isinstance(wanted, str):
        return f'{field}.orValue("") == {literal(wanted)}'
    if len(edits) == 1 and edits[0].merge in (by_key, where_unset) and not edits[0].replaces:
        return f"{literal(wanted)}.all(key, value, {field}[?key] == optional.of(value))"
    return ""
