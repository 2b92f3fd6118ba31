"""The test cluster itself: every other test's verdict rests on it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.processes import eventually


@pytest.mark.slow
def test_sandbox_schedules_pods_and_cleans_up_on_ctrl_c():
    command = [sys.executable, "-m", "tests.support.sandbox"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as sandbox:
        try:
            kubeconfig = next(found[1] for line in sandbox.stdout if (found := re.search(r"KUBECONFIG=(\S+)", line)))

            def kubectl(*arguments):
                environment = os.environ | {"KUBECONFIG": kubeconfig}
                command = [tools.program("kubectl"), *arguments]
                return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

            kubectl(
                "run",
                "app",
                "--image=app",
                '--overrides={"spec": {"tolerations": [{"key": "gpu", "operator": "Exists"}]}}',
            )
            state = "--output=jsonpath={.spec.nodeName} {.status.phase}"
            eventually(lambda: kubectl("get", "pod/app", state) == "gpu-1 Running")
        finally:
            sandbox.send_signal(signal.SIGINT)
    assert sandbox.returncode == 0
    assert not Path(kubeconfig).parent.exists()
