import re
import shutil
from pathlib import Path

from bench.harness import Cost, compare, growth, in_turns, once
from opfit.objects.reference import parse_reference
from tests.support import corpus
from tests.support.cli import EXAMPLE, EXAMPLE_PROFILE
from tests.support.objects import write

MIRROR = "registry.example.com:5000"


def by_size():
    names = corpus.SINGLE_FILES if corpus.CORPUS.is_dir() else ()
    return sorted(names, key=lambda name: -Path(corpus.source(name)).stat().st_size)


def overlay(name, scratch):
    """The nearest that Kustomize has to --mirror."""
    references = (parse_reference(row["reference"]) for row in corpus.labelled_images(name))
    images = [
        {"name": written, "newName": f"{MIRROR}/{normal}"}
        for written, normal in {(each.written, each.name) for each in references}
    ]
    write(scratch / name / "kustomization.yaml", {"resources": ["a.yaml"], "images": images})
    shutil.copy(corpus.source(name), scratch / name / "a.yaml")
    return scratch / name


def render(opfit, scratch):
    """--mirror, beside `kustomize build` with an images: rewrite of the same file"""
    pairs = []
    for name in by_size():
        ours, peer = (
            (opfit, "render", corpus.source(name), "--mirror", MIRROR),
            ("kustomize", "build", overlay(name, scratch)),
        )
        pairs.append(in_turns(lambda ours=ours: once(*ours), lambda peer=peer: once(*peer)))
        compare(name, *pairs[-1])
    if pairs:
        totals = (
            Cost(sum(each.seconds for each in own), max(each.megabytes for each in own))
            for own in zip(*pairs, strict=True)
        )
        compare("in total", *totals)
    text = Path(EXAMPLE).read_text()
    for copies in (200, 2000):
        renamed = (text.replace("namespace: widgets", f"namespace: widgets-{at}") for at in range(copies))
        (scratch / f"{copies}.yaml").write_text("---\n".join(renamed))
    attempts = (lambda n=n: once(opfit, "render", scratch / f"{n}.yaml", "-p", EXAMPLE_PROFILE) for n in (200, 2000))
    growth("1,400 to 14,000 objects", *in_turns(*attempts, rounds=3))


def export(opfit, scratch):
    """the largest file, beside `kustomize build` of it"""
    for name in by_size()[:1]:
        directory = overlay(name, scratch)
        for form in ("helm", "kustomize"):
            ours = (opfit, "export", form, corpus.source(name), "--mirror", MIRROR, "--out", scratch / form)
            compare(
                f"{form}, {name}",
                *in_turns(lambda ours=ours: once(*ours), lambda own=directory: once("kustomize", "build", own)),
            )


def upgrade(opfit, scratch):
    """`compare` of the largest file with a copy in which every CRD and image differs, beside one `render` of it"""
    for name in by_size()[:1]:
        text = Path(corpus.source(name)).read_text()
        changed = text.replace(" logLevel:\n", " verbosity:\n").replace(
            "\n    served: true", "\n    deprecated: true\n    served: true"
        )
        (scratch / "next.yaml").write_text(re.sub(r":v[0-9]+\.[0-9]+\.[0-9]+\b", ":v99.0.0", changed))
        render = (opfit, "render", corpus.source(name), "--mirror", MIRROR)
        ours = (opfit, "compare", corpus.source(name), scratch / "next.yaml", "--mirror", MIRROR)
        growth(name, *in_turns(lambda: once(*render), lambda: once(*ours)))  # noqa: B023


BENCHES = {"render": render, "export": export, "compare": upgrade}
