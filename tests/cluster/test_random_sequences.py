"""Random sequences of what people do to two releases. Nothing may be lost, and each preview must come true.

Release a owns a CRD and a namespace, and release b uses both. A claim and a Secret, named x-, pass from one to the
other. In three of four sequences, a is a chart that generates values and takes one from its user, and it starts from a
release of Helm's or of an earlier opfit. OPFIT_SEQUENCES=1-80 runs 2,000 steps in place of the quick share.
"""

import base64
import os
import re
import threading
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from opfit.actions.diff import diff
from opfit.actions.install import InstallOptions, apply_install, plan_install
from opfit.actions.release import Release
from opfit.actions.uninstall import UninstallOptions, uninstall
from opfit.cluster.client import connect
from opfit.cluster.release.inventory import ReleaseRef, read_inventory
from opfit.cluster.release.progress import Progress
from opfit.data.paths import lookup
from opfit.sources.options import Chart
from opfit.system.errors import OperationError
from tests.cluster.support import hook, write_chart
from tests.support import releases
from tests.support.cli import run
from tests.support.objects import as_yaml, config_map, crd, custom, profile, thing, workload, write

FIRST, LAST = map(int, os.environ.get("OPFIT_SEQUENCES", "2-4").split("-"))
# This one installs over what an adoption and an uninstall have left of a Helm release.
SEEDS = sorted({*range(FIRST, LAST + 1), 73})
STEPS = 25
CLAIM = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
GENERATED = """\
---
{{- $old := lookup "v1" "Secret" "NAMESPACE" "a-generated" }}
apiVersion: v1
kind: Secret
metadata: {name: a-generated, namespace: NAMESPACE}
data:
  password: {{ randAlphaNum 12 | b64enc }}
  token: {{ if $old }}{{ $old.data.token }}{{ else }}{{ randAlphaNum 12 | b64enc }}{{ end }}
---
apiVersion: v1
kind: Secret
metadata: {name: a-given, namespace: NAMESPACE}
data: {key: {{ .Values.key | default "changeme" | b64enc }} }
"""
GIVEN = "only-copy"
MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}


class Killed(BaseException):
    pass


class Asked(Progress):
    def __init__(self):
        self.data = []

    def confirm(self, heading, lines):
        if "--delete-data" in heading:
            self.data += lines
        return True


def dying(writes):
    """A client whose process ends just after so many writes."""
    client, lock, left = connect(), threading.Lock(), [writes]
    send = client.transport.send

    def counted(method, path, body=None, **options):
        with lock:
            if left[0] <= 0:
                raise Killed
            left[0] -= method != "GET" and not (options.get("query") or {}).get("dryRun")
        return send(method, path, body, **options)

    client.transport.send = counted
    return client


class Sequence:
    def __init__(self, cluster, directory, seed):
        self.cluster, self.directory, self.random, self.client = cluster, directory, Random(seed), connect()
        self.home, self.shared, self.group = f"home-{seed}", f"shared-{seed}", f"s{seed}.example.com"
        self.has_chart, self.away = seed % 4 != 3, f"away-{seed}"
        cluster.add_namespace(self.home)
        cluster.add_namespace(self.away)
        # The release whose source has the objects named x-.
        self.holder = "a"
        # Whether the last command that took values lacked the user's.
        self.forgot = False
        # What people have set, by the object's path, uid and field.
        self.by_hand = {}
        self.seen = Counter()

    def path(self, plural):
        root = {"statefulsets": "/apis/apps/v1", "things": f"/apis/{self.group}/v1"}.get(plural, "/api/v1")
        return f"{root}/namespaces/{self.home}/{plural}"

    def snapshot(self):
        plurals = ("secrets", "configmaps", "persistentvolumeclaims", "statefulsets", "things")
        lists = [*map(self.path, plurals), *(self.path(each).replace(self.home, self.away) for each in plurals)]
        lists += [f"/api/v1/namespaces/{self.shared}/configmaps"]
        found = {
            f"{path}/{each['metadata']['name']}": each
            for path in lists
            for each in (self.cluster.get(path) or {}).get("items", ())
            if each["metadata"]["name"][:2] in ("a-", "b-", "x-")
        }
        return {path: each for path, each in found.items() if not each["metadata"].get("deletionTimestamp")}

    def bodies(self, name, foundations=True):
        random, home = self.random, self.home
        pod = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": f"{name}-claim"}}]}
        database = workload(MOUNT, pod, f"{name}-db", "StatefulSet", home, random.choice([1, 1, None]))
        database["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Delete"}
        plain = {"stringData": {"user": random.choice("xy"), "blank": ""}}
        optional = [
            database,
            config_map(
                {key: random.choice("12") for key in random.sample("pqr", random.randint(0, 2))}, f"{name}-config", home
            ),
            thing("v1", "Secret", f"{name}-plain", plain, home),
            thing("v1", "Secret", f"{name}-empty", random.choice([{}, {"data": None}, {"data": {}}]), home),
            thing("v1", "PersistentVolumeClaim", f"{name}-claim", CLAIM, home),
            hook(
                config_map({"v": random.choice("12")}, f"{name}-hook"), random.choice(["pre-install", "post-upgrade"])
            ),
        ]
        if name == self.holder and foundations:
            optional += [
                thing("v1", "PersistentVolumeClaim", "x-claim", CLAIM, home),
                thing("v1", "Secret", "x-plain", plain, home),
            ]
        if name == "a" and foundations:
            optional += [crd("{}", group=self.group), thing("v1", "Namespace", self.shared, namespace="")]
        if name == "b" and foundations and self.is_there(f"/apis/{self.group}/v1"):
            optional.append(custom("{}", "b-thing", namespace=home) | {"apiVersion": f"{self.group}/v1"})
        if name == "b" and foundations and self.is_there(f"/api/v1/namespaces/{self.shared}"):
            optional.append(config_map({"a": "b"}, "b-guest", self.shared))
        return [config_map({"a": "b"}, f"{name}-main", home), *(each for each in optional if random.random() < 0.8)]

    def is_there(self, path):
        found = self.cluster.get(path)
        return bool(found) and not lookup(found, "metadata", "deletionTimestamp")

    def release(self, name, foundations=True, moves=False):
        bodies = self.bodies(name, foundations)
        if name == "b" or not self.has_chart:
            source = str(write(self.directory / f"{name}.yaml", *bodies))
        else:
            generated = GENERATED.replace("NAMESPACE", self.home) if self.random.random() < 0.85 else ""
            self.forgot = bool(self.seen) and self.random.random() < 0.25
            chart = write_chart(self.directory / "a", as_yaml(*bodies) + generated)
            source = Chart(str(chart), sets=[] if self.forgot else [f"key={GIVEN}"])
        flags = self.random.choice([(), ("--toleration", "a:NoSchedule")])
        flags += ("--move-namespace", f"{self.home}={self.away}") if moves else ()
        return Release(sources=[source], name=name, namespace=self.home, profile=profile(None, *flags))

    def install(self, name, client=None, moves=False):
        delete_data = self.random.random() < 0.12
        options = InstallOptions(
            wait=False, skip_checks=True, adopt=self.random.random() < 0.7, delete_data=delete_data
        )
        release, before, asked = self.release(name, moves=moves), self.snapshot(), Asked()
        self.client.discovery.forget()
        if client:
            try:
                apply_install(plan_install(client, release, options), asked)
            except Killed:
                self.seen["killed"] += 1
            return self.assert_nothing_lost(name, before, asked)
        preview = plan_install(self.client, release, replace(options, dry_run=True))
        foreseen = apply_install(preview)
        outcome = apply_install(plan_install(self.client, release, options), asked)
        after = self.assert_nothing_lost(name, before, asked)
        if any("is being deleted" in each.message for each in foreseen.findings):
            # The cluster's controllers finish that in their own time.
            return None
        assert (sorted(outcome.objects), outcome.ok) == (sorted(foreseen.objects), foreseen.ok), foreseen.findings
        errors = {str(each.code) for each in outcome.findings if each.severity == "error"}
        assert errors <= {"release-conflict", "value-unrecoverable"}, outcome.findings
        self.seen.update({action for action, _ in outcome.objects} or errors)
        if outcome.ok:
            live = {each["metadata"]["uid"]: each for each in after.values()}
            for step in preview.plan.steps:
                if (
                    step.after
                    and (now := live.get(step.live["metadata"]["uid"]))
                    and "generated" not in step.desired.id.name
                ):
                    assert (now.get("data") or {}, now.get("spec")) == (
                        step.after.get("data") or {},
                        step.after.get("spec"),
                    )
            if self.random.random() < 0.3 and not moves:
                self.assert_nothing_is_left_to_do(release, preview.plan.event, before)
        return None

    def assert_nothing_is_left_to_do(self, release, event, before):
        """A first install runs no upgrade hook, so an older object of that hook's name may still have to change."""
        text, own = diff(self.client, release).text, f"{release.name}-hook"
        if text and event == "install" and f"{self.path('configmaps')}/{own}" in before:
            assert re.findall(r"(?m)^(?:# |--- |\+\+\+ ).*", text) == [
                f"# post-upgrade hook: ConfigMap/{own} in {self.home}",
                *(f"{side}/{self.home}/ConfigMap/{own}" for side in ("--- live", "+++ fitted")),
            ]
        else:
            assert text == ""

    def change_namespace(self, name):
        self.install(name, moves=True)

    def hand_over(self, name):
        self.holder = name
        for each in self.random.sample("ab", 2):
            self.install(each)

    def install_with(self, commit):
        chart = self.release("a").sources[0].location
        flags = ("--name", "a", "-n", self.home, "--set", f"key={GIVEN}", "--no-wait", "--skip-checks")
        run(releases.release(commit).program, "install", chart, *flags)
        self.seen[commit] += 1

    def kill(self, name):
        (self.install if self.random.random() < 0.75 else self.uninstall)(name, dying(self.random.randint(1, 9)))

    def uninstall(self, name, client=None):
        options, before, asked = UninstallOptions(delete_data=self.random.random() < 0.25), self.snapshot(), Asked()
        self.client.discovery.forget()
        self.forgot = False
        try:
            foreseen = uninstall(self.client, name, self.home, replace(options, dry_run=True))
        except OperationError as error:
            assert "there is no release" in str(error) or "uninstalled already" in str(error)
            return
        try:
            outcome = uninstall(client or self.client, name, self.home, options, asked)
            lasting = [
                sorted(each for each in result.objects if each[1].kind != "Namespace") for result in (outcome, foreseen)
            ]
            assert lasting[0] == lasting[1]
            self.seen["uninstalled"] += 1
        except Killed:
            self.seen["killed"] += 1
        self.assert_nothing_lost(name, before, asked)

    def install_by_other_means(self, name):
        """Leaves something to adopt: a Helm release, or objects that kubectl applied with a key of the user's."""
        present = {each["metadata"]["name"] for each in self.snapshot().values()}
        if name == "a" and self.has_chart and not self.seen and not present:
            chart = self.release("a", foundations=False).sources[0].location
            run("helm", "install", "a", chart, "-n", self.home, "--set", f"key={GIVEN}")
            self.seen["helm"] += 1
            return
        for body in self.bodies(name, foundations=False):
            if body["metadata"]["name"] not in present and "annotations" not in body["metadata"]:
                path = self.path(f"{body['kind'].lower()}s")
                status, _ = self.cluster.request("POST", f"{path}?fieldManager=kubectl-client-side-apply", body)
                if status == 201 and body["kind"] in ("Secret", "ConfigMap"):
                    self.edit(f"{path}/{body['metadata']['name']}", "kubectl-client-side-apply", ["mine"])

    def edit_by_hand(self, name):
        name = self.random.choice([name, name, "x"])
        paths = [
            path for path in self.snapshot() if f"secrets/{name}-" in path or f"{self.home}/configmaps/{name}-" in path
        ]
        if paths:
            path = self.random.choice(paths)
            own = {"plain": ["blank", "user"], "generated": ["password"]}.get(path.rpartition("-")[2], [])
            self.edit(path, self.random.choice(["kubectl-edit", "an-operator"]), ["mine", "ours", *own])

    def edit(self, path, manager, keys):
        key, value = self.random.choice(keys), base64.b64encode(self.random.randbytes(6).hex().encode()).decode()
        edited = self.cluster.call("PATCH", f"{path}?fieldManager={manager}", {"data": {key: value}})
        self.by_hand[path, edited["metadata"]["uid"], ("data", key)] = value
        self.seen["edited"] += 1

    def scale(self, name):
        path = f"{self.path('statefulsets')}/{name}-db"
        if live := self.cluster.get(path):
            count = self.random.choice([each for each in (0, 2, 3) if each != live["spec"]["replicas"]])
            self.cluster.call("PATCH", f"{path}/scale?fieldManager=kubectl", {"spec": {"replicas": count}})
            self.by_hand[path, live["metadata"]["uid"], ("spec", "replicas")] = count
            self.seen["scaled"] += 1

    def assert_nothing_lost(self, name, before, asked):
        """Data may only go if --delete-data named it, and never that of the other release."""
        after = self.snapshot()
        for path, old in before.items():
            own, uid, new = old["metadata"]["name"], old["metadata"]["uid"], after.get(path)
            is_same = lookup(new, "metadata", "uid") == uid
            if own == "a-given" and new and old["data"]["key"] == base64.b64encode(GIVEN.encode()).decode():
                assert new["data"]["key"] == old["data"]["key"], path
            if own.endswith("-db"):
                self.assert_keeps_its_claim(path, before, after)
            if not own.startswith((f"{name}-", "x-")):
                assert is_same and (new.get("data"), new.get("spec")) == (old.get("data"), old.get("spec")), path
            elif any(f"/{own} " in line for line in asked.data):
                continue
            elif own.endswith("claim") or (
                own == "a-given"
                and self.forgot
                and not self.has_adopted_value()
                and old["data"]["key"] == base64.b64encode(GIVEN.encode()).decode()
            ):
                assert is_same, path
            elif own.endswith("generated"):
                assert is_same and old["data"].items() <= new["data"].items(), path
            for (_, edited, field), value in self.by_hand.items():
                if edited == uid and (is_same or field[0] == "data"):
                    assert lookup(new, *field) == value, (path, field)
        if any(self.shared in path for path in before) and name == "a":
            assert self.is_there(f"/api/v1/namespaces/{self.shared}")
        return after

    def has_adopted_value(self):
        """Whether the inventory holds the user's value from Helm, so that leaving it out does not drop it."""
        return read_inventory(self.client, ReleaseRef("a", self.home)).inventory.values.get("key") == GIVEN

    def assert_keeps_its_claim(self, path, before, after):
        """A database that has a claim does not reappear in the other namespace, unless that had one for it."""

        def claim(database):
            return (
                database.replace("/apis/apps/", "/api/").replace("statefulsets", "persistentvolumeclaims")[:-2]
                + "claim"
            )

        other = path.replace(self.home, self.away) if self.home in path else path.replace(self.away, self.home)
        if claim(path) in before and path not in after and other in after and other not in before:
            assert claim(other) in before, other


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_and_each_preview_comes_true(cluster, tmp_path, seed):
    sequence = Sequence(cluster, tmp_path, seed)
    weights = {"install": 8, "kill": 3, "uninstall": 2, "install_by_other_means": 2, "edit_by_hand": 4, "scale": 2}
    weights |= {"change_namespace": 1, "hand_over": 1}
    steps = [("install_by_other_means", "a") if seed % 2 else ("install_with", releases.RELEASES[seed // 2 % 2])]
    while len(steps) < STEPS:
        steps.append((sequence.random.choices(list(weights), list(weights.values()))[0], sequence.random.choice("ab")))
    for verb, name in steps:
        print(verb, name)
        getattr(sequence, verb)(name)
    cluster.request("DELETE", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.{sequence.group}")
    print("seen", dict(sequence.seen))
    assert sequence.seen.keys() & {"created", "adopted", "configured"}
