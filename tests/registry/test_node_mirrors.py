"""`export mirrors`: what each runtime is told, and real pulls through it while the source is down."""

import os
import random
import tomllib

import pytest

from opfit.actions.export_mirrors import export_mirrors
from opfit.actions.release import Release
from opfit.export.mirrors.redirects import NodeOptions
from opfit.objects.reference import parse_reference
from opfit.profile.images import mapper_for
from opfit.profile.profile import Profile
from tests.registry.support import APP, HELPER, operator, profile
from tests.support import tools
from tests.support.cli import run
from tests.support.in_process import opfit
from tests.support.objects import data, workload, write
from tests.support.processes import end, eventually, free_ports, spawn


def exported(runtime, images, sources=(), **options):
    release = Release(sources=list(map(str, sources)), profile=Profile({"images": data(images)}))
    return export_mirrors(release, runtime, NodeOptions(**options))


def skopeo_digest(configuration, name, directory):
    """Of what the real skopeo pulls under this name, or None. It may use plain HTTP only where the file says so."""
    command = [tools.program("skopeo"), "--insecure-policy", "--registries-conf", configuration / "registries.conf"]
    done = run(
        *command,
        "copy",
        "--digestfile",
        directory / "digest",
        f"docker://{name}",
        f"dir:{directory}/pulled",
        check=False,
    )
    return None if done.returncode else (directory / "digest").read_text()


@pytest.mark.parametrize(("flatten", "flags"), [(False, []), (True, ["--no-fallback"])], ids=["nested", "flat"])
def test_skopeo_pulls_source_names_while_the_source_is_down(source, target, tmp_path, flatten, flags):
    names = [
        source.put("a/app:1", APP),
        f"{source.put('a/helper', HELPER)}@{HELPER.digest}",
        source.put("old:1", HELPER),
    ]
    images = {
        "mirrors": [{"to": f"{target.host}/m", "flatten": flatten}],
        "overrides": [{"from": f"{source.host}/old", "to": f"{target.host}/new"}],
    }
    arguments = (operator(tmp_path, *names), "-p", profile(tmp_path, images=images))
    opfit("mirror", *arguments)
    opfit("export", "mirrors", *arguments, *flags, "--for", "crio", "--out", tmp_path / "out", "--strict")
    source.stop()
    assert [skopeo_digest(tmp_path / "out", name, tmp_path) for name in names] == [
        APP.digest,
        HELPER.digest,
        HELPER.digest,
    ]


@pytest.mark.parametrize("flags, falls_back", [([], True), (["--no-fallback"], False)])
def test_skopeo_goes_to_the_source_only_for_kept_images_or_as_a_fallback(private, target, tmp_path, flags, falls_back):
    kept, absent = private.put("kept:1", APP), private.put("absent:1", APP)
    target.put("kept:1", HELPER)
    images = {"mirrors": [{"from": private.host, "to": target.host}], "keep": [f"{private.host}/kept"]}
    opfit(
        "export",
        "mirrors",
        "-p",
        profile(tmp_path, images=images),
        *flags,
        "--for",
        "crio",
        "--out",
        tmp_path / "out",
        "--strict",
    )
    assert skopeo_digest(tmp_path / "out", kept, tmp_path) == APP.digest
    assert bool(skopeo_digest(tmp_path / "out", absent, tmp_path)) == falls_back


@pytest.fixture(scope="module")
def ctr(tmp_path_factory):
    """A containerd of our own, with everything in one directory and without its CRI plugin."""
    daemon, directory = tools.debian_program("containerd", "containerd"), tmp_path_factory.mktemp("ctr")
    if not daemon or os.geteuid():
        pytest.skip("needs containerd (Debian and Ubuntu: apt-get install containerd), and root to start it")
    socket = directory / "sock"
    (directory / "config.toml").write_text(
        f'version = 2\nroot = "{directory}/root"\nstate = "{directory}/state"\n'
        'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]\n'
        f'[grpc]\naddress = "{socket}"\n'
    )
    process = spawn([daemon, "--config", directory / "config.toml"], directory / "log")
    eventually(socket.exists, "containerd")
    yield lambda *arguments: run(
        tools.debian_program("containerd", "ctr"), "--address", socket, *arguments, check=False
    )
    end(process)


@pytest.mark.slow
@pytest.mark.parametrize("flags, falls_back", [([], True), (["--no-fallback"], False)])
def test_containerd_pulls_source_names_while_the_source_is_down(ctr, source, target, tmp_path, flags, falls_back):
    def pull(name):
        return ctr(
            "images", "pull", "--snapshotter=native", "--platform=linux/amd64", "--hosts-dir", tmp_path / "out", name
        )

    mirrored, absent = source.put("a/app:1", APP), source.put("absent:1", HELPER)
    arguments = (operator(tmp_path, mirrored), "--mirror", f"{target.host}/m")
    opfit("mirror", *arguments)
    opfit("export", "mirrors", *arguments, *flags, "--for", "containerd", "--out", tmp_path / "out", "--strict")
    assert (pull(absent).returncode == 0) == falls_back
    source.stop()
    done = pull(mirrored)
    assert (done.returncode, APP.digest in done.stdout) == (0, True), done.stderr


@pytest.mark.slow
def test_containerd_asks_only_a_mirror_with_tls_when_it_may_not_fall_back(ctr, source, tmp_path):
    """The mirror's name is swapped for a loopback one that does not answer, so any pull that works came from the source."""
    name = source.put("app:1", APP)
    result = exported("containerd", {"mirrors": [{"from": source.host, "to": "m.test"}]}, fallback=False)
    [(path, text)] = result.files.items()
    (tmp_path / path).parent.mkdir()
    (tmp_path / path).write_text(text.replace("m.test", mirror := f"127.0.0.1:{free_ports(1)[0]}"))
    done = ctr("images", "pull", "--snapshotter=native", "--platform=linux/amd64", "--hosts-dir", tmp_path, name)
    assert (done.returncode, f"https://{mirror}/v2/app" in done.stderr) == (1, True), done.stderr


def test_k3s_gets_each_mirror_as_an_endpoint_and_is_told_how_not_to_fall_back():
    images = "{mirrors: [{from: docker.io, to: 'm.test:5000/hub'}]}"
    result = exported("k3s", images, insecure=True, fallback=False)
    assert data(result.files["registries.yaml"]) == {
        "mirrors": {"docker.io": {"endpoint": ["https://m.test:5000/v2/hub", "http://m.test:5000/v2/hub"]}},
        "configs": {"m.test:5000": {"tls": {"insecure_skip_verify": True}}},
    }
    assert ["--disable-default-registry-endpoint" in each.fix for each in result.findings] == [True]
    assert list(data(exported("k3s", images).files["registries.yaml"])) == ["mirrors"]


def test_containerd_gets_a_file_for_each_registry_of_the_sources(tmp_path):
    file = operator(tmp_path, "nginx:1", "a.test:5000/app:1", "m.test/infra/own:1")
    result = exported("containerd", "{mirrors: [{to: m.test/infra}], extra: ['b.test/x:1']}", [file])
    settings = {"capabilities": ["pull", "resolve"], "override_path": True}
    assert {name: tomllib.loads(text) for name, text in result.files.items()} == {
        f"{host}/hosts.toml": {"host": {f"https://m.test/v2/infra/{host.replace(':', '-')}": settings}}
        for host in ("docker.io", "a.test:5000", "b.test")
    }
    assert result.findings == []


def test_containerd_tries_the_mirror_of_the_longer_prefix_first():
    result = exported("containerd", "{mirrors: [{from: a.test, to: m.test}, {from: a.test/team, to: n.test/team}]}")
    assert list(tomllib.loads(result.files["a.test/hosts.toml"])["host"]) == ["https://n.test/v2", "https://m.test/v2"]


def test_containerd_never_cuts_off_images_that_stay_at_their_source():
    result = exported("containerd", "{mirrors: [{from: a.test, to: m.test}], keep: [a.test/own]}", fallback=False)
    assert "server" not in tomllib.loads(result.files["a.test/hosts.toml"])
    assert "still falls back to a.test" in result.findings[-1].message


@pytest.mark.parametrize("fallback, policy", [(True, "AllowContactingSource"), (False, "NeverContactSource")])
def test_openshift_gets_both_sets(fallback, policy):
    result = exported("openshift", "{mirrors: [{from: a.test/team, to: m.test/t}]}", fallback=fallback, name="mine")
    rules = [{"source": "a.test/team", "mirrors": ["m.test/t"], "mirrorSourcePolicy": policy}]
    assert [data(text) for text in result.files.values()] == [
        {
            "apiVersion": "config.openshift.io/v1",
            "kind": f"Image{by}MirrorSet",
            "metadata": {"name": "mine"},
            "spec": {f"image{by}Mirrors": rules},
        }
        for by in ("Digest", "Tag")
    ]
    assert result.findings == []


WHOLE = {"from": "a.test", "to": "m.test/a"}


@pytest.mark.parametrize(
    "images, expected",
    [
        ({}, {}),
        ({"keep": ["b.test"]}, {}),
        ({"keep": ["a.test/own"]}, {"containerd": "leave a.test/own out", "openshift": "has no exceptions"}),
        ({"keep": ["a.test/own:1"]}, {"all": "leave a.test/own:1 out"}),
        (
            {"mirrors": [WHOLE, {"from": "b.test/x", "to": "m.test/x"}]},
            {"containerd": "cannot limit a mirror to b.test/x"},
        ),
        ({"mirrors": [WHOLE, {"from": "b.test/x", "to": "m.test/y"}]}, {"containerd": "only put a path before"}),
        ({"mirrors": [WHOLE, {"from": "b.test", "to": "[2001:db8::1]:5000"}]}, {"openshift": "IPv6"}),
        ({"overrides": [{"from": "a.test/x", "to": "n.test/y"}]}, {"containerd": "only put a path before"}),
        (
            {"overrides": [{"from": "a.test/x:1", "to": "n.test/y:2"}]},
            {"all": "treats all tags of a repository alike"},
        ),
        ({"overrides": [{"from": "a.test/x", "to": "n.test/y:2"}]}, {"all": "every tag of a.test/x"}),
        ({"digests": {"a.test/x:1": APP.digest}}, {"all": "cannot pin"}),
        ({"mirrors": [{"to": "m.test"}]}, {"all": "only these go to m.test: docker.io, gcr.io"}),
        ({"mirrors": [WHOLE, {"from": "b.test", "to": "n.test", "flatten": True}]}, {"all": "cannot flatten"}),
    ],
)
@pytest.mark.parametrize("runtime", ["containerd", "crio", "openshift"])
def test_what_a_runtime_cannot_express_is_a_finding(runtime, images, expected):
    findings = exported(runtime, {"mirrors": [WHOLE]} | images).findings
    words = expected.get(runtime) or expected.get("all")
    assert [(each.severity, each.code, words in each.message) for each in findings] == (
        [("warning", "mirror-cannot-carry", True)] if words else []
    )


def test_an_operator_that_may_hide_images_is_not_called_covered(tmp_path):
    file = write(tmp_path / "a.yaml", workload({"image": "$(IMAGE)"}), workload(name="b"))
    [finding] = exported("crio", {"mirrors": [{"to": "m.test"}]}, [file]).findings
    assert finding.message.endswith("only these go to m.test: example.com")


def test_insecure_is_written_or_explained():
    files = {
        runtime: exported(runtime, {"mirrors": [WHOLE]}, insecure=True)
        for runtime in ("crio", "containerd", "openshift")
    }
    assert tomllib.loads(files["crio"].files["registries.conf"])["registry"][0]["mirror"] == [
        {"location": "m.test/a", "insecure": True}
    ]
    assert "http://m.test/v2/a" in tomllib.loads(files["containerd"].files["a.test/hosts.toml"])["host"]
    assert "insecureRegistries" in files["openshift"].findings[0].fix


def test_nothing_is_written_when_nothing_can_be(tmp_path):
    command = ("export", "mirrors", "--for", "containerd", "--out", tmp_path / "out")
    assert "nothing to export" in opfit(*command, status=2).stderr
    assert "no rule that containerd can follow" in opfit(*command, "--image", "a.test/x=m.test/y", status=1).stderr
    assert not (tmp_path / "out").exists()


def first_location(runtime, files, reference):
    """Where the runtime first looks for a reference, by its documented rules."""
    if runtime == "containerd":
        host, _, rest = reference.partition("/")
        hosts = tomllib.loads(files.get(f"{host}/hosts.toml", "")).get("host")
        return f"{next(iter(hosts)).removeprefix('https://').replace('/v2', '')}/{rest}" if hosts else reference
    if runtime == "crio":
        rules = {
            each["prefix"]: each.get("mirror", [each])[0]["location"]
            for each in tomllib.loads(files["registries.conf"])["registry"]
        }
    else:
        rules = {
            each["source"]: each["mirrors"][0]
            for each in data(files["image-tag-mirror-set.yaml"])["spec"]["imageTagMirrors"]
        }
    prefix = max(
        (each for each in rules if any(f"{reference}/".startswith(each + end) for end in "/:@")), key=len, default=""
    )
    return rules.get(prefix, "") + reference[len(prefix) :]


@pytest.mark.parametrize("runtime", ["containerd", "crio", "openshift"])
def test_a_runtime_pulls_what_render_would_name_or_the_export_says_that_it_cannot(runtime, tmp_path):
    chance, compared = random.Random(14), 0
    paths = ["a.test", "a.test/x", "a.test/x/y", "b.test", "docker.io", "redis"]
    names = [f"{name}:{tag}" for name in ("a.test/x", "a.test/x/y/z", "a.test/xy", "b.test/x", "redis") for tag in "12"]
    file = operator(tmp_path, *names)
    for _ in range(150):
        mirrors = [
            {"from": path, "to": f"m.test/{at}{chance.choice(['', '/x'])}", "flatten": chance.random() < 0.15}
            for at, path in enumerate(chance.sample([*paths, ""], chance.randint(1, 2)))
        ]
        overrides = [
            {"from": chance.choice([name, name[:-2]]), "to": chance.choice(["n.test/o", "n.test/o:9"])}
            for name in chance.sample(names, chance.choice([0, 0, 1]))
        ]
        images = {
            "mirrors": mirrors,
            "overrides": overrides,
            "keep": chance.sample([*paths, *names], chance.choice([0, 0, 1])),
        }
        result = exported(runtime, images, [file])
        if result.findings:
            continue
        compared += 1
        mapper, references = mapper_for(Profile({"images": images})), list(map(parse_reference, names))
        assert [first_location(runtime, result.files, each.normal) for each in references] == [
            mapper.map(each).target.normal for each in references
        ], images
    assert compared >= 10
