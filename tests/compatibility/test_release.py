"""What was written for the release, or stored by it, keeps working. tests/formats serves where the history is absent."""

import json
import re
import sys
from pathlib import Path

import pytest

from opfit.cluster.release.inventory import from_secret
from opfit.controller.annotation import parse_record
from opfit.controller.originals import restored
from opfit.results.codes import Code
from tests.fleet.forked import forked_json, forked_opfit
from tests.support import registry as images
from tests.support.cli import EXAMPLE, ROOT, objects, rendered, run
from tests.support.cluster import Cluster
from tests.support.controller import Controller
from tests.support.objects import TOLERATE, TOLERATION, config_map, pod_of, profile_document, workload, write
from tests.support.processes import eventually
from tests.support.registry import Registry
from tests.support.releases import RELEASES

FORMATS = ROOT / "tests" / "formats"
INTERFACE = (Path(__file__).with_name("interface.py"), ROOT / "examples")


def recorded(what, commit):
    return set((FORMATS / f"{what}-{commit}.txt").read_text().splitlines())


def test_every_released_command_flag_key_and_code_is_still_there():
    offered = set(run(sys.executable, *INTERFACE).stdout.splitlines())
    for commit in RELEASES:
        assert recorded("interface", commit) - offered == set()
        assert recorded("codes", commit) - set(Code) == set()


def test_the_records_are_the_releases_own(released):
    offered = run(released.python, INTERFACE[0], released.source / "examples").stdout
    assert set(offered.splitlines()) == recorded("interface", released.commit)
    rows = re.findall(r"^\| (`.*?) \|", (released.source / "docs" / "findings.md").read_text(), re.MULTILINE)
    assert {code for row in rows for code in re.findall(r"`(.*?)`", row)} == recorded("codes", released.commit)


def test_its_profiles_and_recipes_give_the_same_objects(released):
    examples = released.source / "examples"
    recipes = [*(released.source / "src" / "opfit" / "recipes").glob("*.yaml"), examples / "recipe.yaml"]
    for profile in (examples / "profile.yaml", FORMATS / "profile-v1alpha1.yaml", FORMATS / "lock-v1alpha1.yaml"):
        arguments = (examples / "operator.yaml", "-p", profile, *(f"--recipe={file}" for file in recipes))
        assert rendered(*arguments) == objects(run(released.program, "render", *arguments).stdout)


def push_and_check(directory, operator, lock, image, tmp_path):
    with Registry(tmp_path / "target") as target:
        arguments = (operator, "--mirror", target.host, "-p", lock)
        forked_opfit("mirror", *arguments, "--from-dir", directory)
        reference = pod_of(rendered(*arguments)[0])["containers"][0]["image"]
        assert reference.endswith(image.digest) and target.holds(reference, image)


def test_its_image_directory_and_lock_cross_the_gap(released, tmp_path):
    image = images.image(images.layer("app"))
    with Registry(tmp_path / "source") as source:
        operator = write(tmp_path / "operator.yaml", workload({"image": source.put("a/app:1", image)}))
        run(released.program, "mirror", operator, "--to-dir", tmp_path / "images", "--lock", tmp_path / "lock.yaml")
    push_and_check(tmp_path / "images", operator, tmp_path / "lock.yaml", image, tmp_path)


def test_the_sample_image_directory_is_pushed(tmp_path):
    [entry] = json.loads((FORMATS / "images-1.0.0" / "index.json").read_text())["manifests"]
    operator = write(tmp_path / "operator.yaml", workload({"image": "registry.example.com/a/app:1"}))
    with Registry(tmp_path / "target") as target:
        forked_opfit("mirror", operator, "--mirror", target.host, "--from-dir", FORMATS / "images-1.0.0")
        assert target.digest(f"{target.host}/registry.example.com/a/app:1") == entry["digest"]


@pytest.fixture(scope="module")
def cluster(released, _isolated_environment):
    """A control plane for each release, which brings a controller and a CRD of its own."""
    with Cluster(scheduler=False) as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(running.kubeconfig))
        yield running


def test_its_inventory_is_upgraded_and_uninstalled(released, cluster, tmp_path):
    cluster.add_namespace("ns")
    both = write(tmp_path / "both.yaml", workload(), config_map("{a: b}"))
    flags = ("--name", "app", "-n", "ns", "--skip-checks", "--no-wait")
    installed = json.loads(run(released.program, "install", both, *flags, *TOLERATE, "-o", "json").stdout)
    listed = json.loads(run(released.program, "list", "-o", "json").stdout)["releases"]
    assert [each.items() >= listed[0].items() for each in forked_json("list")["releases"]] == [True]
    assert forked_opfit("diff", both, *flags[:4], *TOLERATE).stdout == ""

    upgraded = forked_json("install", write(tmp_path / "one.yaml", workload()), *flags)
    assert upgraded.keys() >= installed.keys() and upgraded["objects"][0].keys() >= installed["objects"][0].keys()
    assert {each["object"]: each["action"] for each in upgraded["objects"]} == {
        "ConfigMap/config": "deleted",
        "Deployment/app": "configured",
    }
    assert "tolerations" not in pod_of(cluster.get("/apis/apps/v1/namespaces/ns/deployments/app"))
    forked_opfit("uninstall", "app", "-n", "ns")
    assert cluster.get("/apis/apps/v1/namespaces/ns/deployments")["items"] == []


def test_what_its_controller_fitted_is_restored(released, cluster):
    def pod():
        return pod_of(cluster.get("/apis/apps/v1/namespaces/widgets/deployments/widget-operator"))

    manifests = run(released.program, "controller", "manifests").stdout
    cluster.kubectl("apply", "--server-side", "--filename=-", input=manifests)
    cluster.wait_for_crds()
    cluster.apply(*(each for each in rendered(EXAMPLE) if each["kind"] in ("Namespace", "Deployment")))
    original = pod()
    spec = {"namespaces": ["widgets"], "tolerations": [TOLERATION], "images": {"mirrors": [{"to": "m.test"}]}}
    with Controller(cluster, program=released.program):
        cluster.apply(profile_document(spec))
        eventually(lambda: pod()["containers"][0]["image"].startswith("m.test/"), "the release's fit")
    cluster.call("DELETE", "/apis/opfit.dev/v1alpha1/profiles/test")
    # This is the upgrade that the changelog asks for, which brings the rights to see volumes and nodes.
    manifests = forked_opfit("controller", "manifests").stdout
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", input=manifests)
    with Controller(cluster):
        eventually(lambda: pod() == original, "the restored Deployment")


def test_the_samples_of_format_2_are_read():
    record = parse_record((FORMATS / "original-2.json").read_text())
    fitted, original = ({"data": {"app.conf": "# padding\n" * 60 + f"listen {port}\n"}} for port in (9090, 8080))
    assert restored(fitted, record, lambda *_: False) == original
    inventory = from_secret(json.loads((FORMATS / "inventory-2.json").read_text())).inventory
    assert (inventory.revision, [item.id.name for item in inventory.items]) == (3, ["old", "gone.example.com"])
