"""Remote sources and images, held to the lock."""

import shutil
from pathlib import Path

import pytest

from tests.fleet.forked import forked_json
from tests.fleet.support import fleet, publish, serving, tree, write_app, write_chart, write_fleet, write_profile
from tests.support import registry as images
from tests.support.cli import ROOT, run
from tests.support.objects import data, workload, write
from tests.support.registry import Registry

pytestmark = pytest.mark.slow
RENDER = ("render", "--out", "out")


def test_a_changed_file_is_an_error_and_the_cache_needs_no_network():
    with serving("site") as url:
        write(Path("site/a.yaml"), workload())
        write_fleet([{"name": "a", "sources": [f"{url}/a.yaml"]}])
        fleet("lock")
        write(Path("site/a.yaml"), workload("image: example.com/other:1"))
        fleet(*RENDER)
        assert b"example.com/app:1" in tree()["default/a/deployment-app.yaml"]
        shutil.rmtree("cache")
        assert f"{url}/a.yaml has changed since it was locked" in fleet(*RENDER, status=2).stderr
        assert "locked" in fleet("lock").stderr
    fleet(*RENDER)
    assert b"example.com/other:1" in tree()["default/a/deployment-app.yaml"]
    for copy in Path("cache/sources").iterdir():
        copy.write_text("damaged")
    assert "cannot be fetched" in fleet(*RENDER, status=2).stderr


def test_a_range_stays_at_its_locked_version_and_a_new_version_needs_a_new_lock(helm):
    def release(name, version):
        return {"name": name, "sources": [{"chart": "app", "repo": url, "version": version}]}

    def locked():
        return {
            pin["source"]["version"]: pin["version"] for pin in data(Path("opfit.lock").read_text())["spec"]["sources"]
        }

    with serving("site") as url:
        publish(write_chart("app"), "site", url)
        write_fleet([release("a", "1.x")])
        fleet("lock")
        publish(write_chart("app", version="1.1.0", image="example.com/app:2"), "site", url)
        shutil.rmtree("cache")
        fleet(*RENDER)
        assert b"example.com/app:1" in tree()["default/a/deployment-app.yaml"]
        write_fleet([release("a", "1.x"), release("b", "1.1.0")])
        assert "opfit.yaml:13: app 1.1.0 from" in fleet(*RENDER, status=2).stderr
        fleet("lock", "--only", "b")
        assert locked() == {"1.x": "1.0.0", "1.1.0": "1.1.0"}
        write_fleet([release("a", "1.x"), release("b", "1.1.0")], "[{name: dev}, {name: prod}]")
        assert "kept app 1.x" in fleet("lock", "--in", "dev").stderr and locked()["1.x"] == "1.0.0"
        fleet("lock")
        assert locked() == {"1.x": "1.1.0", "1.1.0": "1.1.0"}


def test_images_are_pinned_and_each_is_mirrored_once(tmp_path):
    app, extra = images.image(images.layer("app")), images.image(images.layer("extra"))
    with Registry(tmp_path / "source") as source, Registry(tmp_path / "target") as target:
        for name in "ab":
            write_app(name, {"image": source.put("app:1", app)})
        write_profile(
            "base.yaml", {"images": {"mirrors": [{"to": target.host}], "extra": [source.put("extra:1", extra)]}}
        )
        write_fleet(
            "[{name: a, sources: [a.yaml]}, {name: b, sources: [b.yaml]}]",
            "[{name: x}, {name: w}]",
            profiles=["base.yaml"],
        )
        assert "2 images" in fleet("lock", "--images").stderr
        source.put("app:1", images.image(images.layer("moved")))
        fleet("lock")
        fleet(*RENDER, "--strict")
        assert f"app:1@{app.digest}".encode() in tree()["w/b/deployment-b.yaml"]
        rows = forked_json("fleet", "mirror")["images"]
        assert [(each["status"], each["digest"]) for each in rows] == [("copied", app.digest), ("copied", extra.digest)]
        before = Path("opfit.lock").read_text()
        write_app("b", {"image": f"{source.host}/absent:1"})
        assert "absent:1" in fleet("lock", "--images", status=1).stderr and Path("opfit.lock").read_text() == before
        assert "[image-unpinned]" in fleet(*RENDER).stderr


def test_update_pins_a_bump_and_moves_nothing_else(tmp_path):
    def write_bumped(version):
        sources = {"range": "1.x", "bumped": version}
        write_fleet(
            [
                {"name": name, "sources": [{"chart": name, "repo": url, "version": each}]}
                for name, each in sources.items()
            ]
        )

    with serving("site") as url, Registry(tmp_path / "source") as source:
        old, new = (images.image(images.layer(name)) for name in ("old", "new"))
        for name in ("range", "bumped"):
            publish(write_chart(name, image=source.put(f"{name}:1", old)), "site", url)
        write_bumped("1.0.0")
        fleet("lock", "--images")
        fleet(*RENDER)
        before = tree()
        source.put("range:1", new)
        for name in ("range", "bumped"):
            publish(write_chart(name, version="1.1.0", image=source.put(f"{name}:2", new)), "site", url)
        write_bumped("1.1.0")
        assert "fix: opfit fleet update" in fleet(*RENDER, status=2).stderr
        fleet("update", "--out", "out", "--strict")
    assert tree()["default/range/deployment-range.yaml"] == before["default/range/deployment-range.yaml"]
    assert f"bumped:2@{new.digest}".encode() in tree()["default/bumped/deployment-bumped.yaml"]
    locked = data(Path("opfit.lock").read_text())["spec"]
    assert (
        list(locked["images"]) == list(locked["users"]) == [f"{source.host}/{each}" for each in ("bumped:2", "range:1")]
    )


def test_charts_go_to_their_mirror_and_come_from_there(tmp_path):
    with Registry(tmp_path / "target") as target:
        with serving("site") as url, Registry(tmp_path / "source") as source:
            image = source.put("app:1", images.image(images.layer("app")))
            publish(write_chart("classic", image=image), "site", url)
            run("helm", "package", write_chart("oci", image=image))
            run("helm", "push", "oci-1.0.0.tgz", f"oci://{source.host}/charts", "--plain-http")
            spec = {"images": {"mirrors": [{"to": target.host}]}, "charts": {"mirror": f"oci://{target.host}/charts"}}
            write_profile("base.yaml", spec)
            sources = {
                "classic": {"chart": "classic", "repo": url},
                "oci": {"chart": f"oci://{source.host}/charts/oci"},
            }
            write_fleet([{"name": name, "sources": [each]} for name, each in sources.items()], profiles=["base.yaml"])
            fleet("lock")
            fleet("mirror")
            run("helm", "package", write_chart("oci", image=f"{image}-moved"))
            run("helm", "push", "oci-1.0.0.tgz", f"oci://{source.host}/charts", "--plain-http")
            for flags in ((), ("--to-dir", "disk")):
                assert "charts/oci has changed since it was locked" in fleet("mirror", *flags, status=2).stderr
        shutil.rmtree("cache")
        fleet(*RENDER)


def test_the_sample_lock_is_read():
    write_app("a", "image: registry.example.com/a/app:1")
    write_fleet("[{name: a, sources: [a.yaml]}]")
    shutil.copy(ROOT / "tests" / "formats" / "fleet-lock-v1alpha1.yaml", "opfit.lock")
    fleet(*RENDER)
    assert b"app:1@sha256:09f7" in tree()["default/a/deployment-a.yaml"]


@pytest.mark.parametrize("page", ["<html><body>Sign in</body></html>", ""])
def test_only_what_loads_is_pinned(page):
    with serving("site") as url:
        write(Path("site/a.yaml"), workload())
        write_fleet([{"name": "a", "sources": [f"{url}/a.yaml"]}])
        fleet("lock")
        before = Path("opfit.lock").read_text()
        Path("site/a.yaml").write_text(page)
        assert f"{url}/a.yaml" in fleet("lock", status=2).stderr and Path("opfit.lock").read_text() == before


def test_another_machine_fetches_the_tag_that_was_locked(tmp_path):
    with Registry(tmp_path / "registry") as registry:
        for version, tag in (("1.0.0", "1.4.0"), ("2.0.0", "1.5.0")):
            run("helm", "package", write_chart("app", version=version, image=f"example.com/app:{version}"))
            run("helm", "push", f"app-{version}.tgz", f"oci://{registry.host}/staging", "--plain-http")
            run("crane", "copy", f"{registry.host}/staging/app:{version}", f"{registry.host}/charts/app:{tag}")
            if version == "1.0.0":
                address, digest = (
                    f"oci://{registry.host}/charts/app",
                    run("crane", "digest", f"{registry.host}/charts/app:{tag}").stdout.strip(),
                )
                sources = [{"chart": address, "version": each} for each in (tag, "1.x")]
                sources += [{"chart": address + each} for each in (f":{tag}", f"@{digest}")]
                write_fleet([{"name": f"r{at}", "sources": [each]} for at, each in enumerate(sources)])
                fleet("lock")
        for at in range(4):
            shutil.rmtree("cache")
            write_fleet([{"name": "r", "sources": [sources[at]]}])
            fleet(*RENDER)
            assert b"app:1.0.0" in tree()["default/r/deployment-app.yaml"]
