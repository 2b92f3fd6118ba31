"""`make bench`, or `make bench ARGS="render check"` for some of it. docs/performance.md describes each measurement."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import bench
from bench.harness import install_wheel
from tests.support import corpus

BENCHES = {}
for module in pkgutil.iter_modules(bench.__path__):
    if module.name != "__main__":
        BENCHES |= getattr(importlib.import_module(f"bench.{module.name}"), "BENCHES", {})

if unknown := set(sys.argv[1:]) - BENCHES.keys():
    sys.exit(f"no such measurement: {', '.join(unknown)}; there are: {', '.join(BENCHES)}")
if not corpus.CORPUS.is_dir():
    print("../shared/corpus is absent, so the measurements on real operators are skipped")
with tempfile.TemporaryDirectory(prefix="opfit-bench-") as scratch:
    program = install_wheel(Path(scratch))
    for name in sys.argv[1:] or BENCHES:
        print(f"{name}: {BENCHES[name].__doc__}", flush=True)
        (Path(scratch) / name).mkdir()
        BENCHES[name](program, Path(scratch) / name)
