"""The sandbox's first process. It makes the namespaces and an empty root, then serves opfit's requests on stdin.

It runs as a script, and imports only the standard library, since no Python file is in sight once the root has changed.
When stdin closes it exits, and the kernel ends every other process in the sandbox.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import socket
import struct
import sys
from collections.abc import Iterator
from typing import Any

_NEW_USER_AND_PID = 0x10000000 | 0x20000000
_NEW_MOUNT_NET_UTS_AND_IPC = 0x00020000 | 0x40000000 | 0x04000000 | 0x08000000
_MS_NOSUID_NODEV_NOEXEC, _MS_BIND, _MS_REC, _MS_PRIVATE, _MS_SHARED = 0xE, 0x1000, 0x4000, 0x40000, 0x100000
_MNT_DETACH, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 2, -100, 0x8000, 1
_PR_SET_PDEATHSIG, _KEYCTL_JOIN_SESSION_KEYRING = 1, 1
# The C library has no functions for these system calls.
_MOUNT_SETATTR = 442
_PIVOT_ROOT, _KEYCTL = (41, 219) if os.uname().machine == "aarch64" else (155, 250)
_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]
_CGROUPS = "/sys/fs/cgroup"
_LINKS = {
    **dict.fromkeys(("/bin", "/sbin"), "usr/bin"),
    **dict.fromkeys(("/lib", "/lib64"), "usr/lib"),
    "/usr/lib64": "lib",
    "/var/run": "../run",
    "/dev/kmsg": "null",
    "/dev/ptmx": "pts/ptmx",
    "/dev/fd": "/proc/self/fd",
}

_libc = ctypes.CDLL(None, use_errno=True)


def main(directory: str) -> None:
    """Starts the first process, and then removes `directory`, whose files only this user namespace may delete."""
    channel = socket.socket(fileno=os.dup(0))
    try:
        with _reporting_failure(channel):
            _check(_libc.unshare(_NEW_USER_AND_PID), "creating a user namespace")
            channel.send(b"{}")
            # opfit maps the IDs now, and then names the files to bring in.
            if not (plan := channel.recv(2**20)):
                return
            if first := os.fork():
                channel.close()
                os.close(0)
                os.waitpid(first, 0)
                return
            try:
                with _reporting_failure(channel):
                    _enter(directory, json.loads(plan))
                    channel.send(json.dumps({"has_overlay": _has_overlay()}).encode())
                    _serve(channel)
            finally:
                os._exit(0)
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextlib.contextmanager
def _reporting_failure(channel: socket.socket) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        with contextlib.suppress(OSError):
            channel.send(json.dumps({"error": f"{error.filename or 'a system call'}: {error.strerror}"}).encode())


def _enter(directory: str, files: dict[str, str]) -> None:
    """Becomes the root of an empty machine. `files` are this machine's files, by their paths in the new one."""
    _check(_libc.unshare(_NEW_MOUNT_NET_UTS_AND_IPC), "creating namespaces")
    _mount("/", flags=_MS_REC | _MS_PRIVATE)
    # These are opened first, since the sandbox's root may not enter the user's directories.
    sources = files | {path: path for path in (*_DEVICES, _CGROUPS)} | {"/disk": f"{directory}/disk"}
    opened = {target: os.open(source, os.O_PATH) for target, source in sources.items()}
    os.chdir(f"{directory}/disk")
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)
    os.umask(0o022)
    # A change of user clears this, so it comes after.
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # The user's keyring may hold credentials. Without keyrings this fails, and there is nothing to leave.
    _libc.syscall(_KEYCTL, _KEYCTL_JOIN_SESSION_KEYRING, None)

    os.mkdir("var")
    os.mkdir("root")
    disk = opened.pop("/disk")
    _mount("root", "tmpfs", options="mode=755")
    os.chdir("root")
    for name in ("proc", "sys", "dev/pts", "dev/shm", "etc", "run", "tmp", "var", "usr/bin", "usr/lib"):
        os.makedirs(name)
    _mount("proc", "proc", _MS_NOSUID_NODEV_NOEXEC)
    _mount("sys", "sysfs", _MS_NOSUID_NODEV_NOEXEC)
    _mount("dev/pts", "devpts", options="newinstance,ptmxmode=666")
    _mount("var", source=f"/proc/self/fd/{disk}/var", flags=_MS_BIND)
    os.close(disk)
    for path, target in _LINKS.items():
        os.symlink(target, f".{path}")
    for target, descriptor in opened.items():
        if target != _CGROUPS:
            os.makedirs(os.path.dirname(f".{target}"), exist_ok=True)
            os.close(os.open(f".{target}", os.O_CREAT))
        _mount(f".{target}", source=f"/proc/self/fd/{descriptor}", flags=_MS_BIND | _MS_REC)
        os.close(descriptor)
    # The rest of /proc/sys is either the network namespace's own, or closed to an unprivileged user.
    for path in ("proc/sys/kernel", "proc/sys/vm"):
        _mount(path, source=path, flags=_MS_BIND)
        _make_read_only(path)
    for path in (_CGROUPS, *files):
        _make_read_only(f".{path}")
    _check(_libc.syscall(_PIVOT_ROOT, b".", b"."), "changing the root")
    _check(_libc.umount2(b".", _MNT_DETACH), "detaching the old root")
    os.chdir("/")
    # Volumes with mount propagation need this.
    _mount("/", flags=_MS_REC | _MS_SHARED)
    socket.sethostname("sandbox")


def _has_overlay() -> bool:
    """Whether the disk can hold an overlay. It cannot where it is one itself, as in a container."""
    for name in ("lower", "upper", "work", "merged"):
        os.makedirs(f"/var/probe/{name}")
    try:
        layers = "lowerdir=/var/probe/lower,upperdir=/var/probe/upper,workdir=/var/probe/work,userxattr"
        _mount("/var/probe/merged", "overlay", options=layers)
    except OSError:
        return False
    _libc.umount2(b"/var/probe/merged", _MNT_DETACH)
    return True


def _serve(channel: socket.socket) -> None:
    statuses: dict[int, int] = {}
    # As the first process it inherits every orphan, and has to wake up to reap them.
    channel.settimeout(1)
    while True:
        try:
            message, descriptors, _, _ = socket.recv_fds(channel, 2**20, 1)
        except TimeoutError:
            _reap(statuses)
            continue
        if not message:
            return
        _reap(statuses)
        with _reporting_failure(channel):
            _answer(channel, json.loads(message), descriptors, statuses)
        for descriptor in descriptors:
            os.close(descriptor)


def _answer(channel: socket.socket, request: dict[str, Any], descriptors: list[int], statuses: dict[int, int]) -> None:
    answer: dict[str, Any] = {}
    match request:
        case {"write": path, "mode": mode}:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(descriptors[0], "rb", closefd=False) as source, open(path, "wb") as target:
                shutil.copyfileobj(source, target)
            os.chmod(path, mode)
        case {"start": command}:
            os.set_inheritable(descriptors[0], False)
            output = [(os.POSIX_SPAWN_DUP2, descriptors[0], number) for number in (1, 2)]
            actions = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), *output]
            environment = {"PATH": "/usr/bin", "HOME": "/tmp"}
            answer["pid"] = os.posix_spawn(f"/usr/bin/{command[0]}", command, environment, file_actions=actions)
            statuses.pop(answer["pid"], None)
        case {"statuses": pids}:
            answer["statuses"] = [statuses.get(pid) for pid in pids]
        case {"socket": True}:
            with socket.socket() as inner:
                socket.send_fds(channel, [b"{}"], [inner.fileno()])
            return
    channel.send(json.dumps(answer).encode())


def _reap(statuses: dict[int, int]) -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])


def _mount(target: str, kind: str = "", flags: int = 0, *, source: str = "none", options: str = "") -> None:
    arguments = (os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode())
    _check(_libc.mount(*arguments), f"mounting {target}")


def _make_read_only(path: str) -> None:
    """Makes these mounts alone read-only. A remount could change the file system itself, for the whole machine."""
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    size = ctypes.c_size_t(len(attributes))
    result = _libc.syscall(_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), _AT_RECURSIVE, attributes, size)
    _check(result, f"making {path} read-only")


def _check(result: int, action: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), action)


if __name__ == "__main__":
    main(sys.argv[1])
