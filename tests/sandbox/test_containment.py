"""What runs in the sandbox stays there. These tests look only for files and servers that they have set up."""

import functools
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from opfit.sandbox.machine import Machine
from tests.support.cli import ROOT
from tests.support.objects import workload
from tests.support.processes import descendants, eventually
from tests.support.sandbox import BUSYBOX, running_node_cluster

pytestmark = pytest.mark.slow

_MAKE_SANDBOX = [sys.executable, "-m", "tests.support.sandbox"]


@pytest.fixture(scope="module")
def node_cluster():
    with running_node_cluster() as cluster:
        privileged = {"image": BUSYBOX, "command": ["sleep", "999"], "securityContext": {"privileged": True}}
        pod = {"hostNetwork": True, "hostPID": True, "volumes": [{"name": "host", "hostPath": {"path": "/"}}]}
        mounts = {"volumeMounts": [{"name": "host", "mountPath": "/host"}]}
        cluster.apply(workload(privileged | mounts, pod, "privileged", "Pod", "default"))
        cluster.ready_pods("default", 1)
        yield cluster


def in_pod(cluster, script):
    return cluster.kubectl("exec", "privileged", "--", "sh", "-c", script, check=False).stdout


def test_a_privileged_pod_sees_none_of_the_tests_files(node_cluster, tmp_path):
    (tmp_path / "only-outside").write_text("outside")
    node_cluster.machine.write("/tmp/only-inside", "inside")
    found = in_pod(node_cluster, "find /host/ -name proc -prune -o -name sys -prune -o -name 'only-*side' -print")
    assert "/host/tmp/only-inside" in found
    assert "only-outside" not in found
    assert in_pod(node_cluster, f"cat /host{tmp_path}/only-outside /host{node_cluster.kubeconfig}") == ""


def test_a_pod_on_the_hosts_network_reaches_none_of_the_tests_servers(node_cluster):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = f"timeout 3 nc 127.0.0.1 {port} </dev/null 2>&1"
        assert "refused" in in_pod(node_cluster, script)
        node_cluster.let_in(port)
        assert "refused" not in in_pod(node_cluster, script)


def test_there_is_no_route_out(node_cluster):
    routes = json.loads(node_cluster.machine.run(["ip", "-json", "route"]))
    links = json.loads(node_cluster.machine.run(["ip", "-json", "link"]))
    assert [(route["dst"], route["dev"]) for route in routes] == [("10.96.0.0/16", "lo")]
    assert [link["ifname"] for link in links if "UP" in link["flags"]] == ["lo"]


def test_the_machines_cgroups_sysctls_and_programs_are_read_only(node_cluster):
    mounts = [line.split() for line in node_cluster.machine.run(["sed", "", "/proc/self/mountinfo"]).splitlines()]
    guarded = ("/sys/fs/cgroup", "/proc/sys/kernel", "/proc/sys/vm", "/usr/")
    access = {fields[4]: fields[5][:2] for fields in mounts if fields[4].startswith(guarded)}
    assert {"/sys/fs/cgroup", "/proc/sys/kernel", "/proc/sys/vm", "/usr/bin/kubelet"} <= access.keys()
    assert set(access.values()) == {"ro"}


def test_nothing_runs_as_root_or_as_the_user_or_with_the_users_environment(node_cluster):
    first, high, count = in_pod(node_cluster, "cat /proc/self/uid_map").split()
    assert (first, count) == ("0", "65536")
    assert not any(int(high) <= each < int(high) + 65536 for each in (0, os.getuid()))
    environment = node_cluster.machine.run(["sed", r"s/\x00/ /g", "/proc/self/environ"])
    assert environment.split() == ["PATH=/usr/bin", "HOME=/tmp"]


def test_a_second_sandbox_runs_beside_it_and_leaves_nothing_when_killed(node_cluster):
    with subprocess.Popen(_MAKE_SANDBOX, stdout=subprocess.PIPE, text=True, cwd=ROOT) as other:
        kubeconfig = next(line for line in other.stdout if "KUBECONFIG=" in line).partition("=")[2].strip()
        directory = os.path.dirname(kubeconfig)
        kubectl = functools.partial(node_cluster.kubectl, kubeconfig=kubeconfig)
        eventually(lambda: kubectl("run", "p", f"--image={BUSYBOX}", "--", "sleep", "999", check=False).stdout)
        kubectl("wait", "pod/p", "--for=condition=Ready", "--timeout=180s")
        processes = descendants(other.pid)[1:]
        assert len(processes) > 10
        assert in_pod(node_cluster, "echo still here") == "still here\n"
        # They are in the cgroups of whoever started them, so there is none to remove.
        own_cgroups = Path("/proc/self/cgroup").read_text()
        assert {Path(f"/proc/{pid}/cgroup").read_text() for pid in processes} == {own_cgroups}
        assert directory not in Path("/proc/self/mountinfo").read_text()
        other.send_signal(signal.SIGKILL)
        eventually(lambda: not os.path.exists(directory), "the directory to go")
    assert [pid for pid in processes[1:] if os.path.exists(f"/proc/{pid}")] == []


def test_a_machine_ends_with_the_process_that_made_its_namespaces(node_cluster):
    machine = Machine({})
    _, first = descendants(machine.process.pid)
    machine.process.kill()
    status = Path(f"/proc/{first}/status")
    eventually(lambda: not status.exists() or "zombie" in status.read_text(), "the first process to end")
    machine.close()


def test_ctrl_c_ends_it_cleanly_even_while_it_starts(node_cluster, tmp_path):
    with subprocess.Popen(_MAKE_SANDBOX, cwd=ROOT, env=os.environ | {"TMPDIR": str(tmp_path)}) as made:
        eventually(lambda: list(tmp_path.glob("*/containerd.log")), "its first servers", interval=0.02)
        processes = descendants(made.pid)
        made.send_signal(signal.SIGINT)
        assert made.wait() == 0
    assert (list(tmp_path.glob("opfit-sandbox-*")), [pid for pid in processes if os.path.exists(f"/proc/{pid}")]) == (
        [],
        [],
    )
