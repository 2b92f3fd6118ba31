import os
import shutil
from pathlib import Path

from bench.harness import in_turns, once
from opfit.codec.emitter import dump
from opfit.codec.loader import load
from tests.recipes.fixtures import FIXTURES
from tests.support.cli import EXAMPLE, run
from tests.support.objects import write

MIRROR = ("--mirror", "registry.example.com")


def renamed(text, number):
    """The recipe of another operator, as large as this one, with its matches spread over several lines."""
    recipe = load(dump(load(text)))
    recipe["metadata"]["name"] += f"-{number}"
    for section in ("containers", "resources", "configMaps"):
        for entry in recipe["spec"].get(section, ()):
            for traits in (entry["match"], entry["match"].get("all", {})):
                traits |= {name: f"{value}{number}" for name, value in traits.items() if name != "all"}
    return recipe


def installation(opfit, directory, count):
    """The environment in which opfit runs from a copy that has `count` recipes."""
    python = opfit.with_name("python")
    package = Path(run(python, "-c", "import opfit; print(opfit.__path__[0])").stdout.strip())
    shipped = shutil.copytree(package, directory / "opfit") / "recipes"
    files = sorted(shipped.glob("*.yaml"))
    for number in range(len(files), count):
        recipe = renamed(files[number % len(files)].read_text(), number)
        write(shipped / f"{recipe['metadata']['name']}.yaml", recipe)
    for file in files[count:]:
        file.unlink()
    env = os.environ | {"PYTHONPATH": str(directory)}
    once(python, "-m", "compileall", "-q", "-f", directory, env=env)
    once(python, "-m", "opfit.recipes.index", env=env)
    return env


def report(title, before, after):
    print(f"  {title:26} from  {before}   to   {after}   {(after.seconds - before.seconds) * 1000:+.1f} ms", flush=True)


def recipes(opfit, scratch):
    """what recipes add to a render with --mirror"""

    def render(source, *flags, env=None):
        return lambda: once(opfit, "render", source, *MIRROR, *flags, env=env)

    few, many = (installation(opfit, scratch / str(count), count) for count in (10, 100))
    report("10 to 100 installed", *in_turns(render(EXAMPLE, env=few), render(EXAMPLE, env=many), rounds=41))

    bodies = FIXTURES["victoriametrics"].bodies
    matched = write(scratch / "matched.yaml", *bodies)
    unmatched = scratch / "unmatched.yaml"
    unmatched.write_text(matched.read_text().replace("victoriametrics", "example"))
    report("the largest one matches", *in_turns(render(unmatched), render(matched), rounds=21))

    text = run(opfit, "recipes", "cloudnative-pg").stdout
    for count in (1, 10):
        own = write(scratch / f"own-{count}.yaml", *(renamed(text, number) for number in range(count)))
        report(f"{count} of your own", *in_turns(render(EXAMPLE), render(EXAMPLE, "--recipe", own), rounds=21))


BENCHES = {"recipes": recipes}
