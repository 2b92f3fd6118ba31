import base64
import json
import signal
import subprocess
from pathlib import Path
from random import Random

from tests.cluster.support import opfit, opfit_json
from tests.support.cli import EXAMPLE, OPFIT
from tests.support.generate import SCALE
from tests.support.objects import config_map, thing
from tests.support.processes import free_ports

FORMATS = Path(__file__).parents[1] / "formats"


def maps(names, value="1"):
    return [config_map({"v": value}, f"m{name}") for name in names]


def start(releases, bodies):
    return subprocess.Popen(
        [OPFIT, *map(str, releases.arguments("install", bodies))], stderr=subprocess.PIPE, text=True
    )


def assert_converges(releases, names, value):
    releases.install(maps(names, value))
    found = {
        each["metadata"]["name"]: each["data"].get("v")
        for each in releases.cluster.get(releases.path("configmaps"))["items"]
    }
    assert found == {"kube-root-ca.crt": None} | {f"m{name}": value for name in names}


def test_an_install_that_is_killed_at_any_point_orphans_nothing(releases):
    killed = 0
    for seed in range(5 * SCALE):
        random = Random(seed)
        with start(releases, maps(random.sample(range(90), 40), "killed")) as process:
            for _ in range(random.randint(1, 48)):
                process.stderr.readline()
            process.kill()
            killed += process.wait() == -signal.SIGKILL
        assert_converges(releases, random.sample(range(90), 30), str(seed))
    assert killed >= 3


def test_the_api_server_may_restart_midway(releases, cluster):
    with start(releases, maps(range(120))) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGSTOP)
        cluster.stop_apiserver()
        process.send_signal(signal.SIGCONT)
        cluster.start_apiserver()
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert_converges(releases, range(110, 130), "2")


def test_two_installs_of_one_release_do_not_interleave(releases):
    with start(releases, maps(range(120), "first")) as first:
        first.stderr.readline()
        first.send_signal(signal.SIGSTOP)
        assert "still working" in releases.install(maps([0]), "--timeout", "1s", status=1).stderr
        with start(releases, maps(range(30), "second")) as second:
            assert "waiting for another opfit" in second.stderr.readline()
            first.send_signal(signal.SIGCONT)
            first.communicate(timeout=120), second.communicate(timeout=120)
    assert (first.returncode, second.returncode) == (0, 0)
    assert releases.diff(maps(range(30), "second")).stdout == ""
    assert len(releases.names("configmaps")) == 30


def test_credentials_permissions_and_a_missing_server_each_get_a_plain_message(cluster, tmp_path):
    original = cluster.kubeconfig.read_text()
    for text, expected in (
        (original.replace(cluster.token, "expired"), "does not accept your credentials"),
        (cluster.kubeconfig_for_user("nobody").read_text(), "permission denied"),
        (original.replace(str(cluster.port), str(free_ports(1)[0])), "cannot reach the API server"),
    ):
        (tmp_path / "config").write_text(text)
        for verb, status in (("install", 1), ("diff", 2)):
            assert (
                expected
                in opfit(verb, EXAMPLE, "--name", "x", "--kubeconfig", tmp_path / "config", status=status).stderr
            )


def test_an_unknown_release_is_called_so_for_a_user_who_may_not_list_all_secrets(releases, cluster):
    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    limited = cluster.kubeconfig_for_user("limited", rules, releases.namespace)
    assert "there is no release demo" in releases.uninstall("--kubeconfig", limited, status=1).stderr


def test_an_inventory_of_format_1_opens(releases, cluster):
    def store(text):
        data = {"type": "opfit.dev/release", "data": {"inventory.json": base64.b64encode(text.encode()).decode()}}
        cluster.apply(
            thing("v1", "Secret", "opfit.release.demo", data, releases.namespace, labels={"opfit.dev/release": "demo"})
        )

    text = (FORMATS / "inventory-1.json").read_text().replace("NAMESPACE", releases.namespace)
    store(json.dumps(json.loads(text) | {"format": 99}))
    assert "newer opfit" in releases.uninstall(status=1).stderr
    store(text)
    cluster.apply(
        thing(
            "v1",
            "ConfigMap",
            "old",
            namespace=releases.namespace,
            annotations={"opfit.dev/release": f"{releases.namespace}/demo"},
        )
    )
    assert [each["revision"] for each in opfit_json("list", "-n", releases.namespace)["releases"]] == [3]
    assert_converges(releases, [1], "1")
