"""Registry prefixes move, and the names under them stay."""

import json

import pytest

from tests.support.cli import opfit
from tests.support.objects import changed, codes, config_map, crd, custom, data, fitted, workload, write

MIRROR = ("--mirror", "m.test")
OWN = workload({"image": "corp.example/mesh/manager:1"}, name="own")


def listed(result):
    """The images under prefixes, as `mirror` would copy them."""
    return [str(mapped.source) for prefix in result.images.prefixes for mapped in prefix.images]


def doubts(result):
    return [text for _, text in result.images.left_alone]


# In these specs, @ marks where the mirror's prefix must appear. Nothing else may change.
@pytest.mark.parametrize(
    ("spec", "images", "doubtful"),
    [
        ("hub: '@quay.io/a', tag: '1', proxy: {image: sidecar}", ["quay.io/a/sidecar:1"], []),
        ("global: {hub: '@quay.io/a', tag: '1'}, pilot: {hub: '', image: pilot, tag: ''}", ["quay.io/a/pilot:1"], []),
        ("global: {image: {registry: '@quay.io'}}, x: {image: {repository: a/x, tag: '2'}}", ["quay.io/a/x:2"], []),
        ("registry: '@quay.io/a/', tag: '1', x: {image: x, tag: '2'}", ["quay.io/a/x:2"], []),
        ("registryUrl: '@quay.io/a', x: {image: 'x:3'}, y: {image: redis}", ["quay.io/a/x:3", "quay.io/a/redis"], []),
        ("hub: '@quay.io/a', image: x, tag: '1', y: {image: y1}", ["quay.io/a/x:1", "quay.io/a/y1:1"], []),
        ("hub: '@quay.io/a', x: {image: x}, y: {hub: '@ghcr.io/b', z: {image: z}}", ["quay.io/a/x", "ghcr.io/b/z"], []),
        ("hub: '@quay.io/a', x: {image: '@ghcr.io/b/x:1'}", [], []),
        ("hub: '@unheard.example/a', x: {image: x}", ["unheard.example/a/x"], []),
        # A key of any name, with a value that is known to be a registry.
        ("origin: '@quay.io/a', x: {image: x}", ["quay.io/a/x"], []),
        ("origin: '@corp.example/mesh', x: {image: x}", ["corp.example/mesh/x"], []),
        ("origin: '@quay.io', x: {image: 'a/x:1'}", ["quay.io/a/x:1"], []),
        ("repository: '@quay.io/a', tag: '1', x: {image: x}", ["quay.io/a/x:1"], []),
        ("theirOrigin: '@quay.io/a', x: {image: x}", ["quay.io/a/x"], []),
        ("imageRepo: '@quay.io/a/b', x: {image: x}", ["quay.io/a/b/x"], []),
        ("origin: local/quay.io/a, x: {image: x}", [], ["x"]),
        ("origin: unheard.example/a, x: {image: x}", [], ["x"]),
        ("origin: quay.io/a, x: {image: '@docker.io/a/x:1'}", [], ["quay.io/a"]),
        ("image: '@quay.io/a/app', x: {image: x}", [], ["x"]),
        ("one: quay.io/a, two: ghcr.io/b, x: {image: x}", [], ["x", "quay.io/a", "ghcr.io/b"]),
        ("one: quay.io/a, hub: '@ghcr.io/b', x: {image: x}", ["ghcr.io/b/x"], ["quay.io/a"]),
        # No names under it.
        ("containerRegistry: '@unheard.example'", [], []),
        ("imagePrefix: '@unheard.example/a'", [], []),
        ("registry: '@quay.io'", [], []),
        ("registry: unheard.example", [], []),
        ("defaultRegistry: docker.io", [], ["docker.io"]),
        ("defaultRegistry: quay.io/a/", [], ["quay.io/a/"]),
        ("registry: '@quay.io', username: ''", [], []),
        ("registry: txt, hub: acme", [], []),
        ("imageRegistry: 'registry.images.svc:5000'", [], []),
        ("push: {registry: quay.io}", [], []),
        ("registry: quay.io, username: me", [], []),
        ("registry: quay.io, username: me, imageRegistry: '@ghcr.io'", [], []),
        ("note: 'registry quay.io is down'", [], []),
        ("hubHost: hub.corp.test, agentImage: 'acme/agent:1'", [], ["acme/agent:1"]),
        ("registry: none, x: {image: '@docker.io/a/x:1'}, y: {image: y1}", [], ["y1"]),
        ("imageRegistry: '@quay.io/a', imageTag: '1', otherTag: '2', x: {image: x}", ["quay.io/a/x:1"], []),
        ("otherTag: '2', hub: '@quay.io/a', x: {image: x}", ["quay.io/a/x"], []),
        ("imageRepo: '@corp.example/mesh', x: {image: x}", ["corp.example/mesh/x"], []),
        (
            "repository: '@corp.example/mesh', image: a, tag: '1', x: {image: x}",
            ["corp.example/mesh/a:1", "corp.example/mesh/x:1"],
            [],
        ),
        ("repository: '@quay.io/mesh/app', tag: '1', x: {image: x}", [], ["x"]),
        ("imageRegistry: '@quay.io/a/b', x: {image: x}", ["quay.io/a/b/x"], []),
        ("hub: '@docker.io', x: {image: x}", [], ["x"]),
        ("helper: 'corp.example/helper:x', owner: corp.example/team", [], ["corp.example/helper:x"]),
        ("containerRegistry: '@quay.io/a', x: {image: x}", ["quay.io/a/x"], []),
        ("relatedImageHub: '@quay.io/a/hub', x: {image: x}", [], ["x"]),
        ("origin: '@quay.io/a/b', x: {image: x}", ["quay.io/a/b/x"], []),
        ("registry: '@quay.io/a', imageNote: 'first get acme/x:1.2 by hand'", [], ["acme/x:1.2"]),
        ("initRegistry: quay.io/a, initImageNote: 'first get x:1.2 by hand'", [], ["quay.io/a", "x:1.2"]),
        ("registry: '@quay.io/a', helperImages: 'x:1 y:2'", ["quay.io/a/x:1", "quay.io/a/y:2"], []),
        ("hub: '@quay.io/a', imageNamespace: Invalid, x: {image: x}", [], ["x"]),
        ("registry: acme, x: {image: 'x:1'}", [], ["x:1"]),
        ("registry: {root: quay.io}", [], ["quay.io"]),
        ("image: {remoteRepository: docker.io}", [], ["docker.io"]),
        ("probe: {host: quay.io}", [], []),
        # A name with a tag, which Docker Hub cannot have.
        ("origin: '@quay.io/a', x: {image: 'x:1'}", ["quay.io/a/x:1"], []),
        ("one: quay.io/a, two: ghcr.io/b, x: {image: 'x:1'}", [], ["x:1", "quay.io/a", "ghcr.io/b"]),
        # Names that may be whole, or that lack yet another part.
        ("hub: '@quay.io/a', x: {image: 'busybox:1'}", [], ["busybox:1"]),
        ("hub: '@quay.io/a', x: {image: 'bitnami/x:1'}", [], ["bitnami/x:1"]),
        ("hub: '@quay.io', x: {image: x}", [], ["x"]),
        ("hub: '@quay.io/a', other: 'x:1.2'", [], ["x:1.2"]),
        ("a: {hub: '@quay.io/a'}, b: {image: x}", [], ["x"]),
        ("hub: '@quay.io', namespace: b, x: {image: x}", [], ["x"]),
        (
            "initRegistry: '@quay.io', initRegistryNamespace: b, initName: 'x:1.2', y: {image: y1}",
            ["quay.io/b/x:1.2"],
            ["y1"],
        ),
    ],
)
def test_prefixes_in_a_custom_resource(spec, images, doubtful):
    before, after = (custom(f"{{{spec.replace('@', at)}}}") for at in ("", "m.test/"))
    result = fitted([before, OWN], None, *MIRROR)
    assert result.resources[0].body == after
    assert (listed(result), doubts(result)) == (images, doubtful)


@pytest.mark.parametrize(
    ("spec", "pulled"),
    [
        ("imagesRepo: quay.io/a, imagesTag: '1'", []),
        ("imageLocation: corp.example/mesh", []),
        ("images: {base: corp.example/mesh, x: {image: x, tag: '1'}}", ["corp.example/mesh/x:1"]),
        ("imageLocation: corp.example/mesh/manager", ["corp.example/mesh/manager"]),
        ("imageLocation: corp.example/me", ["corp.example/me"]),
        ("image: corp.example/mesh", ["corp.example/mesh"]),
        ("imageRepo: corp.example/mesh, imageTag: '1'", ["corp.example/mesh:1"]),
        ("sidecars: [{image: quay.io/a}]", ["quay.io/a"]),
    ],
)
def test_a_namespace_of_a_registry_moves_and_is_not_listed_as_an_image(spec, pulled):
    below = workload({"image": "corp.example/mesh/manager/helper:1"})
    result = fitted([custom(f"{{{spec}}}"), OWN, below], None, *MIRROR)
    assert [str(each.mapped.source) for each in result.images.pulls if each.site.resource.kind == "Thing"] == pulled
    assert len([place for place in changed(result) if place.startswith("Thing")]) == 1


@pytest.mark.parametrize("key", ["containerRegistry", "hub"])
def test_a_registry_that_is_the_only_default_of_a_crd(key):
    schema = crd(f"properties: {{{key}: {{type: string, default: quay.io}}}}")
    assert [change.new for change in fitted([schema], None, *MIRROR).changes] == ["m.test/quay.io"]


def test_a_container_in_a_resource_is_not_under_a_prefix():
    result = fitted([custom("{hub: quay.io/a, sidecars: [{image: x}]}")], None, *MIRROR)
    assert changed(result) == {"Thing hub": "m.test/quay.io/a", "Thing sidecars[0].image": "m.test/docker.io/library/x"}


def test_a_namespace_of_docker_hub():
    result = fitted([custom("{hub: acme, x: {image: x}}")], None, *MIRROR)
    assert (changed(result), listed(result)) == ({"Thing hub": "m.test/docker.io/acme"}, ["acme/x"])
    alone = fitted([custom("{hub: acme, image: x, tag: '1'}")], None, *MIRROR)
    assert changed(alone) == {"Thing hub": "m.test/docker.io/acme"}


def test_a_registry_without_a_dot_is_known_by_a_container_that_uses_it():
    result = fitted(
        [custom("{origin: 'box:5000/a', x: {image: x}}"), workload({"image": "box:5000/a/b"})], None, *MIRROR
    )
    assert listed(result) == ["box:5000/a/x"]


def test_a_registry_inside_the_cluster_is_a_prefix_if_a_container_uses_it():
    bodies = [custom("imageRegistry: 'box.a.svc:5000'"), workload({"image": "box.a.svc:5000/b"})]
    assert [each.site.prefix for each in fitted(bodies, None, *MIRROR).images.prefixes] == ["box.a.svc:5000"]


def test_a_prefix_knows_where_its_names_are():
    (prefix,) = fitted([custom("{hub: quay.io/a, image: x, z: {image: z1}}")], None, *MIRROR).images.prefixes
    assert [name.path for name in prefix.site.names] == [("spec", "image"), ("spec", "z", "image")]


def test_an_arg_stands_above_env_vars():
    body = workload("{image: m.test/a, args: [--image-registry=quay.io/a], env: [{name: X_IMAGE, value: 'x:1'}]}")
    result = fitted([body], None, *MIRROR)
    assert list(changed(result).values()) == ["--image-registry=m.test/quay.io/a"]
    assert listed(result) == ["quay.io/a/x:1"]


def test_a_registry_of_one_image_leaves_that_image_free_to_take_any_name():
    result = fitted(
        [custom("image: {registry: quay.io, repository: a/b, tag: '1'}")], None, "--image", "quay.io/a/b=o.test/c:2"
    )
    assert changed(result) == {"Thing image.registry": "o.test", "Thing image.repository": "c", "Thing image.tag": "2"}


def test_a_moved_prefix_still_holds_its_names():
    body = custom("{origin: quay.io/a, x: {image: x}, y: {image: redis}}")
    moved = fitted([body], None, "--mirror", "quay.io=corp.test/q").resources
    assert listed(fitted(moved, None, "--mirror", "quay.io=corp.test/q")) == ["corp.test/q/a/x"]
    assert listed(fitted(fitted([body], None, *MIRROR).resources)) == ["m.test/quay.io/a/x"]


VALUES = {"global": {"hub": "quay.io/mesh", "tag": "2.1", "proxy": {"image": "sidecar"}}, "steer": {"image": "steer"}}
MESH = config_map({"values": json.dumps(VALUES)})


@pytest.mark.parametrize(
    ("images", "hub", "copied_to", "found"),
    [
        ("mirrors: [{from: quay.io, to: m.test/q}]", "m.test/q/mesh", "m.test/q/mesh/sidecar:2.1", []),
        ("mirrors: [{from: ghcr.io, to: m.test}]", "quay.io/mesh", "quay.io/mesh/sidecar:2.1", []),
        ("{mirrors: [{to: m.test}], keep: [quay.io]}", "quay.io/mesh", "quay.io/mesh/sidecar:2.1", []),
        (
            "mirrors: [{to: m.test, flatten: true}]",
            "quay.io/mesh",
            "m.test/quay.io-mesh-sidecar:2.1",
            ["image-unreachable"] * 2,
        ),
        (
            "{mirrors: [{to: m.test}], overrides: [{from: quay.io/mesh/sidecar, to: o.test/s}]}",
            "m.test/quay.io/mesh",
            "m.test/quay.io/mesh/sidecar:2.1",
            ["image-unreachable"],
        ),
    ],
)
def test_a_prefix_follows_the_profile_or_says_what_it_cannot(images, hub, copied_to, found):
    result = fitted([MESH], {"images": data(images)})
    assert json.loads(result.resources[0].body["data"]["values"])["global"]["hub"] == hub
    assert (str(result.images.pulls[0].mapped.target), codes(result)) == (copied_to, found)


def test_a_prefix_without_known_names_is_reported_where_that_matters():
    body = config_map({"operator.yaml": "container-registry: docker.acme.test\n"})
    assert codes(fitted([body], "images: {mirrors: [{to: m.test, flatten: true}]}")) == ["image-unreachable"]
    assert codes(fitted([body], "images: {mirrors: [{from: quay.io, to: m.test}]}")) == []
    assert len(fitted([body], None, *MIRROR).images.prefixes_without_images) == 1
    assert not fitted([body], "images: {extra: ['docker.acme.test/a:1']}", *MIRROR).images.prefixes_without_images


def test_other_images_under_a_namespace_do_not_vouch_for_it():
    body = custom("{searchRepo: quay.io/a, searchVersion: '1', helperImage: 'quay.io/a/helper:1'}")
    assert len(fitted([body], None, *MIRROR).images.prefixes_without_images) == 1
    assert not fitted([body], "images: {extra: ['quay.io/a/search:1']}", *MIRROR).images.prefixes_without_images


def test_mirror_lists_prefix_name_and_tag_joined(tmp_path):
    done = opfit("mirror", write(tmp_path / "in.yaml", MESH), *MIRROR, "--dry-run")
    assert [line.split() for line in done.stdout.splitlines()[1:]] == [
        ["quay.io/mesh/sidecar:2.1", "m.test/quay.io/mesh/sidecar:2.1"],
        ["quay.io/mesh/steer:2.1", "m.test/quay.io/mesh/steer:2.1"],
    ]
