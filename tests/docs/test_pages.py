"""Each page, followed from top to bottom in a directory of its own. A `text` block is not run."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from opfit.results.codes import Code
from tests.support import registry as images
from tests.support.cli import OPFIT, ROOT
from tests.support.cluster import Cluster
from tests.support.registry import Registry
from tests.support.stand_ins import Kubelet
from tests.support.trial import with_trial_example

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")))
}
ZONE = "topology.kubernetes.io/zone"
NODES = {
    "infra-1": ({"pool": "infra", ZONE: "a"}, ["dedicated=infra:NoSchedule"]),
    "infra-2": ({"pool": "infra", ZONE: "b"}, ["dedicated=infra:NoSchedule"]),
    "gpu-1": ({"pool": "gpu", ZONE: "a"}, ["gpu:NoSchedule"]),
}
BLOCK = re.compile(r"^```(\w+)(?: (\w+)=\"(.+?)\")?\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUN = {page: text for page, text in PAGES.items() if re.search(r"^```(?:sh|console|python)", text, re.MULTILINE)}


def shell(script, directory, env):
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.run(
        command, cwd=directory, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
    )


def follow_console(block, directory, env):
    """Each line that is shown must begin a line of the output, in order."""
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        done = shell(command, directory, env)
        assert done.returncode == ("error:" in shown), done.stdout
        printed = iter(done.stdout.splitlines())
        assert [
            line for line in shown.splitlines() if line != "..." and not any(each.startswith(line) for each in printed)
        ] == [], done.stdout


def with_registries(stack, directory):
    """The example's images are put in a registry here. Gives the host that stands for the user's."""
    source, target = (stack.enter_context(Registry(directory / name)) for name in ("source", "target"))
    example = directory / "examples" / "operator.yaml"
    own = re.sub(
        r"(?:\w+\.io/example/)?([\w-]+:(?:1\.4\.0|17))",
        lambda match: source.put(match[1], images.image(images.layer(match[1]))),
        example.read_text(),
    )
    example.write_text(own)
    return target.host


@pytest.mark.slow
@pytest.mark.parametrize("page", RUN)
def test_its_commands_do_what_it_says(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    text, env = RUN[page], dict(os.environ)
    commands = "".join(block[3] for block in BLOCK.findall(text) if block[0] in ("sh", "console"))
    with ExitStack() as stack:
        if re.search(r"^(?:\$ )?(?:opfit install|helm install|kubectl )|--cluster", commands, re.MULTILINE):
            cluster = stack.enter_context(Cluster())
            stack.enter_context(Kubelet(cluster))
            for name, (labels, taints) in NODES.items():
                cluster.add_node(name, labels, taints)
            env = cluster.env
        if "opfit mirror" in commands:
            text = text.replace("registry.example.com:5000", with_registries(stack, tmp_path))
        if re.search(r"^(?:\$ )?opfit trial", commands, re.MULTILINE):
            env |= with_trial_example(stack, tmp_path)
        env["PATH"] = f"{os.path.dirname(OPFIT)}{os.pathsep}{env['PATH']}"
        for language, key, value, block in BLOCK.findall(text):
            if key == "title":
                (tmp_path / value).parent.mkdir(exist_ok=True)
                (tmp_path / value).write_text(block)
            elif language == "console":
                follow_console(block, tmp_path, env)
            elif language == "python":
                subprocess.run([sys.executable, "-c", block], cwd=tmp_path, check=True)
            elif language == "sh" and (key != "needs" or shutil.which(value)):
                done = shell(block, tmp_path, env)
                assert done.returncode == 0, done.stdout


def test_every_link_leads_somewhere():
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (ROOT / page).parent / file if file else ROOT / page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if target.exists() else None
            if headings is None or (
                anchor and anchor not in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            ):
                broken.append((page, file, anchor))
    assert broken == []


def test_the_page_of_findings_has_exactly_the_codes_in_the_source():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    rows = re.findall(r"^\| (`.*?) \|", PAGES["docs/findings.md"], re.MULTILINE)
    assert {code for row in rows for code in re.findall(r"`(.*?)`", row)} == set(Code)
    assert {code.name for code in Code} <= set(re.findall(r"Code\.(\w+)", source))
