import pytest

from opfit.actions.audit import AuditOptions, audit_sources
from opfit.data.paths import assign
from opfit.profile.load import load_profile
from opfit.system.errors import InputError
from tests.support.in_process import opfit, opfit_json
from tests.support.objects import codes, data, profile, required, thing, workload, write

MIRROR = ("--mirror", "reg.test/m")
DIGEST = "sha256:" + "ab" * 32
INSIDE = "reg.test/m/quay.io/a/b:1"


def owned_by(kind, name, api_version="apps/v1"):
    return [{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}]


def pod(name="p", image=INSIDE, spec="{}", namespace="ns", phase="Running", **metadata):
    spec = {"nodeName": "node-1", "containers": [{"name": "main", "image": image}]} | data(spec)
    return thing("v1", "Pod", name, {"spec": spec, "status": {"phase": phase}}, namespace, **metadata)


@pytest.fixture
def audited(tmp_path):
    def run(bodies, spec=None, *flags, **options):
        saved = write(tmp_path / "pods.yaml", {"apiVersion": "v1", "kind": "List", "items": bodies})
        return audit_sources([str(saved)], AuditOptions(profile=profile(spec, *flags), **options))

    return run


def test_pods_are_grouped_by_their_top_owner(tmp_path):
    web = {"ownerReferences": owned_by("ReplicaSet", "web-5d8"), "labels": {"pod-template-hash": "5d8"}}
    tolerating = "tolerations: [{key: dedicated, operator: Exists, effect: NoSchedule}]"
    saved = write(
        tmp_path / "pods.yaml",
        pod("web-1", "nginx:1", **web),
        pod("web-2", "nginx:2", tolerating, **web),
        pod("web-3", spec=tolerating, **web),
        pod("done", "nginx:1", phase="Succeeded"),
        pod("going", "nginx:1", deletionTimestamp="2024-01-01T00:00:00Z"),
    )
    flags = (*MIRROR, "--toleration", "dedicated:NoSchedule")
    images = [{"reference": f"nginx:{tag}", "fitted": f"reg.test/m/docker.io/library/nginx:{tag}"} for tag in "12"]
    assert opfit_json("audit", saved, *flags, status=1) == {
        "workloads": [
            {"object": "Deployment/web", "namespace": "ns", "pods": 2, "images": images, "missing": ["tolerations"]}
        ],
        "findings": [],
    }
    assert opfit("audit", saved, *flags, status=1).stdout.splitlines()[-3:] == [
        "  lacks tolerations",
        "  fix: install it with this profile, or apply `opfit export policy` and delete its pods",
        "3 pods: 2 unfitted, in 1 workload",
    ]


def test_without_a_profile_it_says_which_registries_and_nodes_are_in_use(tmp_path):
    pods = pod("a", "nginx:1"), pod("b", "redis:7", namespace="other"), pod("c", "quay.io/a/b:1", "{nodeName: null}")
    saved = write(tmp_path / "pods.yaml", *pods, pod("done", "ghcr.io/a/b:1", phase="Succeeded"))
    assert [line.split() for line in opfit("audit", saved).stdout.splitlines()] == [
        line.split()
        for line in (
            *("REGISTRY PODS IMAGES NAMESPACES", "docker.io 2 2 ns, other", "quay.io 1 1 ns", ""),
            *("NODE PODS IMAGES NAMESPACES", "node-1 2 2 ns, other", "(none yet) 1 1 ns"),
        )
    ]
    assert opfit_json("audit", saved)["registries"][1] == {
        "name": "quay.io",
        "pods": 1,
        "images": 1,
        "namespaces": ["ns"],
    }


def test_saved_owners_are_followed_and_a_cycle_ends(audited):
    found = audited(
        [
            pod("a", "nginx", ownerReferences=owned_by("StatefulSet", "db")),
            thing("apps/v1", "StatefulSet", "db", ownerReferences=owned_by("Base", "main", "x.test/v1")),
            thing("x.test/v1", "Base", "main", ownerReferences=owned_by("StatefulSet", "db")),
        ],
        None,
        *MIRROR,
    )
    assert [each.ref.label for each in found.workloads] == ["Base/main"]


def test_every_image_that_the_kubelet_pulls_counts(audited):
    spec = """
    initContainers: [{name: i, image: "init:1", env: [{name: X_IMAGE, value: "quay.io/in/env:1"}]}]
    ephemeralContainers: [{name: e, image: "debug:1"}]
    volumes: [{name: v, image: {reference: "model:1"}}]
    """
    assert list(audited([pod(spec=spec)], None, *MIRROR).workloads[0].images) == ["init:1", "debug:1", "model:1"]


NARROWING = "{nodeSelector: {pool: infra}, tolerations: [{key: a, operator: Exists}]}"
BY_NODE_NAME = [{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]


@pytest.mark.parametrize(
    ("body", "spec", "missing"),
    [
        (pod(), NARROWING, ["tolerations", "nodeSelector"]),
        (pod(ownerReferences=owned_by("DaemonSet", "agent")), NARROWING, ["tolerations"]),
        (pod(spec="nodeSelector: {kubernetes.io/hostname: n1}"), NARROWING, ["tolerations"]),
        (pod(managedFields=BY_NODE_NAME), NARROWING, ["tolerations"]),
        (pod(annotations={"kubernetes.io/config.mirror": "x"}), NARROWING, []),
        (pod(namespace="kube-system"), NARROWING, []),
        (pod(spec="tolerations: [{key: a}, {key: server}]"), "{tolerations: [{key: a}], replace: [tolerations]}", []),
        (pod(spec={"affinity": required({"zone": ["a"]})}), {"affinity": required({"zone": ["a", "b"]})}, []),
        (pod(spec={"affinity": required({"zone": ["c", "a"]})}), {"affinity": required({"zone": ["a"]})}, ["affinity"]),
        (pod("web"), "components: [{names: [web], priorityClassName: high}]", ["priorityClassName"]),
        (pod("db"), "components: [{names: [web], priorityClassName: high}]", []),
        (pod(), "{labels: {a: b}, proxy: {http: 'http://u:secret@p.test'}}", ["labels", "proxy"]),
        (pod(spec="resources: {limits: {cpu: 1}}"), "defaultResources: {limits: {cpu: 2}}", []),
    ],
)
def test_the_settings_that_a_pod_lacks(audited, body, spec, missing):
    assert [name for each in audited([body], spec).workloads for name in each.missing] == missing


def test_an_operand_is_judged_by_its_own_entry(audited):
    cluster = thing("postgresql.cnpg.io/v1", "Cluster", "db", "spec: {instances: 1}")
    owner = {"ownerReferences": owned_by("Cluster", "db", "postgresql.cnpg.io/v1")}
    labels = {"cnpg.io/cluster": "db", "cnpg.io/podRole": "instance"}
    spec = "{nodeSelector: {pool: infra}, components: [{names: ['db*'], nodeSelector: {pool: data}}]}"
    pods = [pod(name, spec=f"nodeSelector: {{pool: {name}}}", labels=labels, **owner) for name in ("data", "infra")]
    assert [(each.pods, each.missing) for each in audited([cluster, *pods], spec).workloads] == [(1, ["nodeSelector"])]


@pytest.mark.parametrize(
    ("spec", "namespace", "expected"),
    [
        ("{}", "", ["a", "b", "kube-system"]),
        ("namespaces: [b]", "", ["b"]),
        ("namespaces: [b]", "a", ["a"]),
        ("namespaceSelector: {matchLabels: {fit: x}}", "", ["a"]),
        ("{namespaceSelector: {}, namespaces: [b]}", "", ["a", "b"]),
    ],
)
def test_the_namespaces_that_are_audited(audited, spec, namespace, expected):
    labels = {"a": {"fit": "x"}, "b": {}, "kube-system": {"fit": "x"}}
    bodies = [thing("v1", "Namespace", name, namespace="", labels=labels[name]) for name in labels]
    found = audited(bodies + [pod("p", "nginx", namespace=name) for name in labels], spec, *MIRROR, namespace=namespace)
    assert [each.ref.namespace for each in found.workloads] == expected


def test_what_cannot_be_judged_is_said(audited):
    assert codes(audited([pod()], None, *MIRROR, namespace="misspelt")) == ["namespace-missing"]
    with pytest.raises(InputError, match="not saved: ns"):
        audited([pod()], "namespaceSelector: {}", *MIRROR)
    with pytest.raises(InputError, match="no pods"):
        audited([workload()], None, *MIRROR)


@pytest.mark.parametrize("value", [None, 7, "text", [7], {"a": [7]}])
@pytest.mark.parametrize(
    "path",
    ["spec", "status", "spec.containers", "spec.tolerations", "spec.affinity", "spec.volumes", "spec.nodeSelector",
     "metadata.ownerReferences", "metadata.labels", "metadata.annotations", "metadata.managedFields"],
)  # fmt: skip
def test_a_misshapen_pod_does_not_hide_the_others(audited, path, value):
    spec = data(NARROWING) | {
        "affinity": required({"a": ["b"]}),
        "components": [{"names": ["x"], "labels": {"a": "b"}}],
    }
    found = audited([assign(pod("bad"), tuple(path.split(".")), value), pod("good")], spec, *MIRROR)
    assert "Pod/good" in [each.ref.label for each in found.workloads]


def test_an_image_that_no_mirror_takes_is_a_warning(audited, tmp_path):
    pods, mirror = [pod("a", "nginx"), pod("b", "gcr.io/kept/x")], "mirrors: [{from: quay.io, to: q.test}]"
    assert codes(audited(pods, f"images: {{{mirror}, keep: [gcr.io]}}")) == ["pod-unfitted"]
    assert codes(audited(pods, f"{{images: {{{mirror}}}, accept: [{{code: pod-unfitted}}]}}")) == []
    opfit("audit", tmp_path / "pods.yaml", "--mirror", "quay.io=q.test")
    opfit("audit", tmp_path / "pods.yaml", "--mirror", "quay.io=q.test", "--strict", status=1)


FLAT = "mirrors: [{to: reg.test/m, flatten: true}]"
RECORD = {"image.opfit.dev/main": "quay.io/a/b-c:1=reg.test/m/quay.io-a-b-c:1"}


@pytest.mark.parametrize(
    ("images", "body", "original"),
    [
        ("{}", pod(image="nginx:1", phase="Succeeded"), "docker.io/library/nginx:1"),
        ("mirrors: [{to: reg.test/m}]", pod(), "quay.io/a/b:1"),
        ("mirrors: [{to: reg.test/m}]", pod(image="reg.test/m/127.0.0.1-5000/a:1"), "127.0.0.1:5000/a:1"),
        ("mirrors: [{to: reg.test}]", pod(image="reg.test/our/app:1"), "reg.test/our/app:1"),
        ("mirrors: [{from: bitnami, to: reg.test/b}]", pod(image="reg.test/b/redis:7"), "docker.io/bitnami/redis:7"),
        ("overrides: [{from: quay.io/a/b, to: o.test/x}]", pod(image="o.test/x:3"), "quay.io/a/b:3"),
        ("overrides: [{from: 'quay.io/a/b:1', to: 'o.test/x:2'}]", pod(image="o.test/x:2"), "quay.io/a/b:1"),
        (FLAT, pod(image="reg.test/m/quay.io-a-b-c:1", annotations=RECORD), "quay.io/a/b-c:1"),
        (f"{{{FLAT}, digests: {{'quay.io/a/b:1': '{DIGEST}'}}}}", pod(image=f"reg.test/m/quay.io-a-b:1@{DIGEST}"), "quay.io/a/b:1"),
        # The image was changed after admission, so the annotation no longer describes it.
        (FLAT, pod(image="quay.io/new:2", annotations=RECORD), "quay.io/new:2"),
        (FLAT, pod(image="reg.test/m/quay.io-a-b-c:1"), None),
        ("overrides: [{from: redis, to: 'o.test/x:2'}]", pod(image="o.test/x:2"), None),
        ("mirrors: [{from: quay.io, to: r.test}, {from: gcr.io, to: r.test}]", pod(image="r.test/a:1"), None),
    ],
)  # fmt: skip
def test_saved_images_have_their_original_names(audited, tmp_path, images, body, original):
    found = audited([body], {"images": data(images)}, save_images=str(tmp_path / "images.yaml"))
    saved = load_profile([str(tmp_path / "images.yaml")]).images.extra
    assert saved == [original or body["spec"]["containers"][0]["image"]]
    assert codes(found) == ([] if original else ["original-unreadable"])


def test_only_an_earlier_list_of_images_is_replaced(audited, tmp_path):
    path = tmp_path / "images.yaml"
    audited([pod(image="a.test/old")], save_images=str(path))
    audited([pod(image="a.test/new")], save_images=str(path))
    assert load_profile([str(path)]).images.extra == ["a.test/new"]
    path.write_text("spec: {nodeSelector: {a: b}}")
    with pytest.raises(InputError, match="would be lost"):
        audited([pod()], save_images=str(path))
    assert path.read_text() == "spec: {nodeSelector: {a: b}}"
