"""The sandbox's programs: those on PATH, or else pinned ones from conda-forge, which are fetched once."""

import fcntl
import hashlib
import http.client
import os
import platform
import re
import shutil
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from opfit.cache.store import cache_directory
from opfit.sandbox.errors import SandboxUnavailable
from opfit.system.activity import activity
from opfit.system.errors import OperationError


@dataclass(frozen=True)
class CondaPackage:
    """A conda-forge package for linux-64, and the files that are kept of it."""

    filename: str
    sha256: str
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Need:
    """Programs that have to be of one version, so that either all come from PATH, or none."""

    programs: tuple[str, ...]
    system_package: str
    pinned: tuple[CondaPackage, ...] = ()


_KUBERNETES_SERVER = CondaPackage(
    "kubernetes-server-1.34.3-h6950dcc_0.conda",
    "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    ("bin/kube-apiserver", "bin/kube-controller-manager", "bin/kube-scheduler"),
)
_KUBERNETES_NODE = CondaPackage(
    "kubernetes-node-1.34.3-h6950dcc_0.conda",
    "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
    ("bin/kubelet", "bin/kube-proxy"),
)
_ETCD = CondaPackage(
    "etcd-3.4.16-ha8f183a_0.tar.bz2", "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4", ("bin/etcd",)
)
_RUNC = CondaPackage(
    "runc-1.4.1-hc050d84_0.conda", "6966bf948a415cb97c4858720245dfe7083d9ecbd3a5260671bb65f92c891250", ("bin/runc",)
)
_LIBSECCOMP = CondaPackage(
    "libseccomp-2.6.0-hb03c661_0.conda",
    "5702c323cc6e1b9327f4f2aad32269301a4189944cdc847ee3ac9d6f96694d24",
    ("lib/libseccomp.so.2",),
)
_CNI_PLUGINS = CondaPackage(
    "cni-plugins-1.3.0-ha8f183a_0.conda",
    "0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245",
    ("lib/cni/ptp", "lib/cni/host-local", "lib/cni/loopback"),
)
_COREDNS = CondaPackage(
    "coredns-1.8.4-ha8f183a_0.tar.bz2",
    "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
    ("bin/coredns",),
)
_CRANE = CondaPackage(
    "crane-0.21.6-hfc2019e_0.conda", "9ea6c7b64f5599813539a0c28f8a1359efe8fc05ac32fdc30793e0d5927d6ae9", ("bin/crane",)
)

NEEDS = (
    Need(("containerd", "containerd-shim-runc-v2"), "containerd"),
    Need(("nft",), "nftables"),
    Need(("ip",), "iproute2"),
    Need(("mount", "umount"), "mount"),
    Need(("sh", "sed", "sleep"), "coreutils"),
    Need(
        ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"),
        "kubernetes-server",
        (_KUBERNETES_SERVER, _KUBERNETES_NODE),
    ),
    Need(("etcd",), "etcd-server", (_ETCD,)),
    Need(("runc",), "runc", (_RUNC, _LIBSECCOMP)),
    Need(("ptp", "host-local", "loopback"), "containernetworking-plugins", (_CNI_PLUGINS,)),
    Need(("coredns",), "coredns", (_COREDNS,)),
    Need(("crane",), "crane", (_CRANE,)),
)
# An ordinary user's PATH often lacks the first two. The others are where packages put CNI plugins.
_ALSO_SEARCHED = ("/usr/sbin", "/sbin", "/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni")


def find_programs(needs: Iterable[Need] = NEEDS) -> dict[str, str]:
    """The path of each program, by its name."""
    search_path = os.pathsep.join([*os.get_exec_path(), *_ALSO_SEARCHED])
    found: dict[str, str] = {}
    absent = []
    for need in needs:
        paths = {name: path for name in need.programs if (path := shutil.which(name, path=search_path))}
        if len(paths) == len(need.programs):
            found |= paths
        else:
            absent.append(need)
    if unfetchable := [need for need in absent if not need.pinned or platform.machine() != "x86_64"]:
        names = ", ".join(need.programs[0] for need in unfetchable)
        packages = " ".join(need.system_package for need in unfetchable)
        raise SandboxUnavailable(f"these programs are not on PATH: {names}", f"install the packages {packages}")
    for need in absent:
        found |= _fetched(need)
    return found


def with_libraries(programs: dict[str, str]) -> dict[str, str]:
    """The programs and the libraries that they load, by their paths in the sandbox."""
    # A fetched program was built for the libraries that came with it.
    home = cache_directory("sandbox")
    fetched = [Path(path).parents[1] / "lib" for path in programs.values() if Path(path).is_relative_to(home)]
    library_path = os.pathsep.join(filter(None, [*map(str, fetched), os.environ.get("LD_LIBRARY_PATH")]))
    environment = os.environ | {"LC_ALL": "C", "LD_LIBRARY_PATH": library_path}
    # Its status is 1 if any program is static.
    listed = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True, env=environment)
    if absent := re.search(r"(\S+) => not found", listed.stdout):
        raise SandboxUnavailable(f"its programs need the library {absent[1]}", "install the package that has it")
    libraries = re.findall(r"^\t(?:\S+ => )?(/.+) \(0x", listed.stdout, re.MULTILINE)
    files = {f"/usr/lib/{os.path.basename(path)}": path for path in libraries}
    return files | {f"/usr/bin/{name}": path for name, path in programs.items()}


def _fetched(need: Need) -> dict[str, str]:
    home = cache_directory("sandbox")
    version = hashlib.sha256(repr(need.pinned).encode()).hexdigest()[:12]
    prefix = home / f"{need.system_package}-{version}"
    try:
        if not prefix.exists():
            home.mkdir(parents=True, exist_ok=True)
            with (home / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not prefix.exists():
                    _install(need, prefix)
    except (OSError, http.client.HTTPException) as error:
        fix = f"check the connection and the room in {home}, or put {', '.join(need.programs)} on PATH"
        raise SandboxUnavailable(f"{need.system_package} cannot be fetched from conda-forge: {error}", fix) from None
    paths = (prefix / path for package in need.pinned for path in package.paths)
    return {path.name: str(path) for path in paths if path.name in need.programs}


def _install(need: Need, prefix: Path) -> None:
    """Downloads and unpacks the pinned packages. `prefix` appears whole, or not at all."""
    try:
        from rattler import Channel, package_streaming
    except ImportError:
        fix = "install opfit with its extra, opfit[sandbox], which fetches them"
        raise SandboxUnavailable(f"these programs are not on PATH: {', '.join(need.programs)}", fix) from None
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        staged = Path(scratch, "staged")
        for package in need.pinned:
            archive, unpacked = Path(scratch, package.filename), Path(scratch, package.sha256)
            _download(f"{Channel('conda-forge').base_url}linux-64/{package.filename}", package, archive)
            if archive.suffix == ".conda":
                package_streaming.extract(archive, unpacked)
            else:
                shutil.unpack_archive(archive, unpacked)
            for path in package.paths:
                (staged / path).parent.mkdir(parents=True, exist_ok=True)
                (unpacked / path).resolve().rename(staged / path)
                # The sandbox's root is another user.
                (staged / path).chmod(0o755)
        staged.rename(prefix)


def _download(url: str, package: CondaPackage, path: Path) -> None:
    digest = hashlib.sha256()
    request = urllib.request.Request(url, headers={"User-Agent": "opfit"})
    doing = f"fetching {package.filename}"
    with activity(doing) as update, urllib.request.urlopen(request, timeout=60) as answer, path.open("wb") as file:
        size = int(answer.headers.get("Content-Length", 0))
        while piece := answer.read(2**20):
            digest.update(piece)
            file.write(piece)
            bar = "#" * (20 * file.tell() // max(size, file.tell()))
            update(f"[{bar:20}] {file.tell() >> 20} of {size >> 20} MiB, {doing}")
    if digest.hexdigest() != package.sha256:
        raise OperationError(
            f"the download of {package.filename} does not have the pinned checksum, and was discarded\n"
            "fix: run it again, and check whether a proxy changes what it passes on"
        )
