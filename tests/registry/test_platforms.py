"""`--platform`, and the architectures that a profile selects."""

import hashlib
import json

import pytest

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.profile.profile import Profile
from opfit.registry.plan import plan_transfers
from opfit.registry.platforms import parse_platform, subset_index
from tests.registry.support import APP, assert_mirrored, mirror_by, mirrored, operator, profile, references
from tests.support import registry as images
from tests.support.in_process import opfit, opfit_json
from tests.support.objects import workload, write
from tests.support.registry import Relay

INDEX = images.multi_platform("app")
AMD64, ARM64, S390X = INDEX.parts


def architectures_at(registry, reference):
    return [entry["platform"]["architecture"] for entry in registry.manifest(reference)["manifests"]]


@pytest.mark.parametrize("cut_at", ["copy", "to-dir", "from-dir"])
def test_a_subset_arrives_and_its_new_digest_is_reported(source, private, tmp_path, cut_at):
    subset, layout = ("--platform", "linux/arm64", "--platform", "linux/amd64"), tmp_path / "d"
    with Relay(source) as relay:
        source.put("app:1", INDEX)
        arguments = (operator(tmp_path, f"{relay.host}/app:1"), "--mirror", private.host)
        if cut_at == "from-dir":
            opfit("mirror", *arguments, "--to-dir", layout)
            subset += ("--from-dir", layout)
        _, codes = mirror_by("directory" if cut_at == "to-dir" else "direct", arguments, layout, *subset)
        assert any(S390X.parts[1].digest in path for _, path in relay.requests) == (cut_at == "from-dir")
        [again] = opfit_json("mirror", *arguments, *subset)["images"]
    [name] = references(*arguments)
    assert (codes, architectures_at(private, name)) == (["image-digest-changed"], ["amd64", "arm64"])
    assert [private.holds(f"{name}@{each.digest}", each) for each in INDEX.parts] == [True, True, False]
    assert (again["status"], again["digest"], again["subsetOf"]) == ("present", private.digest(name), INDEX.digest)


def test_a_lock_pins_the_subset_and_can_be_mirrored_again(source, target, tmp_path):
    file, lock = operator(tmp_path, source.put("app:1", INDEX)), tmp_path / "lock.yaml"
    opfit("mirror", file, "--mirror", f"{target.host}/a", "--platform", "linux/arm64", "--lock", lock)
    arguments = (file, "--mirror", f"{target.host}/b", "-p", lock)
    assert mirrored(*arguments, "--platform", "linux/arm64", "--strict") == (["copied"], [])
    assert architectures_at(target, references(*arguments)[0]) == ["arm64"]


@pytest.mark.parametrize("route", ["direct", "directory"])
def test_an_image_that_is_pulled_by_digest_is_copied_whole(source, target, tmp_path, route):
    arguments = (operator(tmp_path, f"{source.put('app:1', INDEX)}@{INDEX.digest}"), "--mirror", target.host)
    assert mirror_by(route, arguments, tmp_path / "d", "--platform", "linux/arm64")[1] == ["image-digest-changed"]
    assert_mirrored(target, arguments, INDEX)


def test_an_image_without_the_platform_is_copied_as_it_is_with_a_warning(source, target, tmp_path):
    arguments = (operator(tmp_path, source.put("one:1", APP), source.put("many:1", INDEX)), "--mirror", target.host)
    assert mirrored(*arguments, "--platform", "linux/riscv64")[1] == ["image-platform-missing"] * 2
    assert_mirrored(target, arguments, APP, INDEX)
    assert "expected OS/ARCH" in opfit("mirror", *arguments, "--platform", "arm64", status=2).stderr


@pytest.mark.parametrize("route", ["direct", "directory"])
def test_an_image_that_lacks_the_selected_architecture_is_a_warning(source, target, tmp_path, route):
    file = operator(tmp_path, source.put("one:1", APP), source.put("many:1", INDEX))
    arguments = (file, "--mirror", target.host, "--node-selector", "kubernetes.io/arch=arm64")
    assert mirror_by(route, arguments, tmp_path / "d")[1] == ["image-platform-missing"]
    said = opfit("mirror", *arguments, "--verify", "--strict", status=1).stderr
    assert f"selects arm64 nodes, but the copy of {source.host}/one:1 has only linux/amd64" in said
    opfit(
        "mirror",
        *arguments,
        "--verify",
        "--strict",
        "-p",
        profile(tmp_path, accept=[{"code": "image-platform-missing"}]),
    )


def test_a_subset_that_leaves_out_the_selected_architecture_is_a_warning(source, target, tmp_path):
    arguments = (operator(tmp_path, source.put("app:1", INDEX)), "--mirror", target.host, "--platform", "linux/amd64")
    assert (
        "give --platform for arm64 too"
        in opfit("mirror", *arguments, "--node-selector", "kubernetes.io/arch=arm64").stderr
    )


def affinity(operator, *values):
    term = {"matchExpressions": [{"key": "kubernetes.io/arch", "operator": operator, "values": list(values)}]}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    }


ON_ARM = {"nodeSelector": {"kubernetes.io/arch": "arm64"}}


@pytest.mark.parametrize(
    "spec, expected",
    [
        ({}, {}),
        (ON_ARM, {"app": {"arm64"}, "operand": {"arm64"}}),
        ({"components": [{"names": ["app", "agent"], **ON_ARM}]}, {"app": {"arm64"}, "agent": {"arm64"}}),
        (affinity("In", "arm64", "s390x"), {"app": {"arm64", "s390x"}, "operand": {"arm64", "s390x"}}),
        (affinity("NotIn", "arm64"), {}),
    ],
)
def test_each_image_is_judged_by_the_settings_of_its_own_pods(tmp_path, spec, expected):
    app = workload({"image": "a.test/app:1", "env": [{"name": "RELATED_IMAGE_X", "value": "a.test/operand:1"}]})
    file = write(tmp_path / "a.yaml", app, workload({"image": "a.test/agent:1"}, name="agent", kind="DaemonSet"))
    uses = plan_transfers([render(Release(sources=[str(file)], profile=Profile(spec)), complete=True)]).uses
    assert {each.source.repository: use.architectures for each, [use] in uses.items() if use.architectures} == expected


def entry(name, platform, attests=""):
    fields = {"platform": dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))}
    annotations = {"name": name} | (
        {"vnd.docker.reference.digest": images.Blob("m", attests.encode()).digest} if attests else {}
    )
    return images.Blob("m", name.encode()), fields | {"annotations": annotations}


MIXED = images.index_of(
    entry("amd64", "linux/amd64"),
    entry("windows", "windows/amd64"),
    entry("arm64", "linux/arm64"),
    entry("v6", "linux/arm/v6"),
    entry("v7", "linux/arm/v7"),
    entry("about-arm64", "unknown/unknown", attests="arm64"),
)


@pytest.mark.parametrize(
    "platform, kept",
    [
        ("linux/amd64", ["amd64"]),
        ("linux/arm64/v8", ["arm64", "about-arm64"]),
        ("linux/arm", ["v6", "v7"]),
        ("linux/arm/v6", ["v6"]),
    ],
)
def test_a_subset_goes_by_os_and_variant_and_keeps_its_attestations(platform, kept):
    subset = json.loads(subset_index(MIXED.data, [parse_platform(platform)]))
    assert [each["annotations"]["name"] for each in subset["manifests"]] == kept


def test_the_digest_of_a_subset_stays_as_locks_have_it():
    assert (
        hashlib.sha256(subset_index(MIXED.data, [parse_platform("linux/arm")])).hexdigest()
        == "5f12f4bad866e1ce3cec4863fc7258ff7badb1c3854e97a6fb3e0f6e3a1fc05e"
    )
    assert subset_index(INDEX.data, [parse_platform(f"linux/{name}") for name in ("amd64", "arm64", "s390x")]) is None
