"""The Pod Security Standards, as the admission plugin enforces them in Kubernetes 1.23 to 1.37."""

from collections.abc import Iterator

from opfit.data.paths import Path
from opfit.objects.containers import handlers
from opfit.objects.cursor import Cursor
from opfit.results.codes import Code
from opfit.validation.fault import Fault

_DEFAULT_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
).split()
# Each with the minor version of Kubernetes from which it is allowed.
_SAFE_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
    "net.ipv4.tcp_slow_start_after_idle": 37,
    "net.ipv4.tcp_notsent_lowat": 37,
}
_SELINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
# The minor versions from which the other rules that have changed apply.
_WINDOWS_EXEMPT, _PROBE_HOSTS_FORBIDDEN, _USER_NAMESPACES_EXEMPT = 25, 34, 35
DEFAULT_MINOR = 34
_CONFINED = ("RuntimeDefault", "Localhost")
_RESTRICTED_VOLUMES = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret"
_APP_ARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"


def violations(template: Cursor, level: str, minor: int = DEFAULT_MINOR) -> list[Fault]:
    """Why a namespace at this level of version 1.`minor` would refuse the pods of a template. A Pod is its own."""
    if level not in ("baseline", "restricted"):
        return []
    pod = template / "spec"
    sorts = ("initContainers", "containers", "ephemeralContainers")
    containers = [each for sort in sorts for each in (pod / sort).items()]
    # Root in a user namespace is no root on the node.
    is_isolated = minor >= _USER_NAMESPACES_EXEMPT and (pod / "hostUsers").value is False
    found = list(_baseline_pod(template, minor))
    for container in containers:
        found += _baseline_container(container, minor)
        if level == "restricted" or not is_isolated:
            found += _proc_mount(container)
    if level == "restricted":
        found += _restricted(pod, containers, minor)
        if not is_isolated:
            found += _roots(pod, containers)
    # Both levels may object to one field.
    by_path: dict[Path, Fault] = {}
    for fault in found:
        by_path.setdefault(fault.path, fault)
    return list(by_path.values())


def is_addable(template: Cursor, fault: Fault) -> bool:
    """Whether the pod only lacks something, as against asking for what is forbidden."""
    return fault.path[-1] == "drop" or Cursor.of(template.resource, fault.path).value is None


def _fault(cursor: Cursor, message: str) -> Fault:
    return Fault(Code.POD_SECURITY, cursor.path, message)


def _baseline_pod(template: Cursor, minor: int) -> Iterator[Fault]:
    pod = template / "spec"
    for name in ("hostNetwork", "hostPID", "hostIPC"):
        if (pod / name).value is True:
            yield _fault(pod / name, f"{name} is true")
    for volume in (pod / "volumes").items():
        if (volume / "hostPath").value is not None:
            yield _fault(volume / "hostPath", f"volume {(volume / 'name').text} is a hostPath")
    for sysctl in (pod / "securityContext" / "sysctls").items():
        if not _is_allowed((sysctl / "name").text, _SAFE_SYSCTLS, minor):
            yield _fault(sysctl, f"the sysctl {(sysctl / 'name').text} is not a safe one")
    for key, profile in (template / "metadata" / "annotations").fields():
        is_confined = profile.text in ("", "runtime/default") or profile.text.startswith("localhost/")
        if key.startswith(_APP_ARMOR_ANNOTATION) and not is_confined:
            yield _fault(profile, "an annotation switches AppArmor off")
    yield from _baseline_context(pod / "securityContext", "the pod", minor)


def _baseline_container(container: Cursor, minor: int) -> Iterator[Fault]:
    context, name = container / "securityContext", f"container {(container / 'name').text}"
    if (context / "privileged").value is True:
        yield _fault(context / "privileged", f"{name} is privileged")
    for capability in (context / "capabilities" / "add").items():
        if capability.value not in _DEFAULT_CAPABILITIES:
            yield _fault(capability, f"{name} adds the capability {capability.value}")
    for port in (container / "ports").items():
        if (port / "hostPort").value:
            yield _fault(port / "hostPort", f"{name} uses a host port")
    for handler in handlers(container):
        for host in (handler / "httpGet" / "host", handler / "tcpSocket" / "host"):
            if host.value and minor >= _PROBE_HOSTS_FORBIDDEN:
                yield _fault(host, f"a probe or hook of {name} names a host")
    yield from _baseline_context(context, name, minor)


def _proc_mount(container: Cursor) -> Iterator[Fault]:
    mount = container / "securityContext" / "procMount"
    if mount.value not in (None, "Default"):
        yield _fault(mount, f"container {(container / 'name').text} unmasks /proc")


def _is_allowed(value: str, allowed_from: dict[str, int], minor: int) -> bool:
    return value in allowed_from and minor >= allowed_from[value]


def _baseline_context(context: Cursor, holder: str, minor: int) -> Iterator[Fault]:
    """The faults in the fields that the security contexts of a pod and of a container both have."""
    if (context / "windowsOptions" / "hostProcess").value is True:
        yield _fault(context / "windowsOptions" / "hostProcess", f"{holder} is a host process")
    for field in ("seccompProfile", "appArmorProfile"):
        if (context / field).value is not None and (context / field / "type").value not in _CONFINED:
            yield _fault(context / field, f"the {field} of {holder} is unconfined")
    options = context / "seLinuxOptions"
    has_safe_type = _is_allowed((options / "type").text, _SELINUX_TYPES, minor)
    if not has_safe_type or (options / "user").value or (options / "role").value:
        yield _fault(options, f"{holder} sets an SELinux user, role or type of its own")


def _restricted(pod: Cursor, containers: list[Cursor], minor: int) -> Iterator[Fault]:
    for volume in (pod / "volumes").items():
        for kind, source in volume.fields():
            if kind not in _RESTRICTED_VOLUMES.split() and source.value is not None:
                yield _fault(source, f"volume {(volume / 'name').text} is of the type {kind}")
    if (pod / "os" / "name").value != "windows" or minor < _WINDOWS_EXEMPT:
        for container in containers:
            name = f"container {(container / 'name').text}"
            yield from _restricted_on_linux(container / "securityContext", pod / "securityContext", name)


def _roots(pod: Cursor, containers: list[Cursor]) -> Iterator[Fault]:
    inherited = pod / "securityContext"
    yield from _root(inherited, "the pod")
    for container in containers:
        context, name = container / "securityContext", f"container {(container / 'name').text}"
        yield from _root(context, name)
        if (context / "runAsNonRoot").value is None and (inherited / "runAsNonRoot").value is None:
            yield _fault(context / "runAsNonRoot", f"{name} does not set runAsNonRoot")


def _root(context: Cursor, holder: str) -> Iterator[Fault]:
    if (context / "runAsUser").value == 0:
        yield _fault(context / "runAsUser", f"{holder} runs as root")
    if (context / "runAsNonRoot").value is False:
        yield _fault(context / "runAsNonRoot", f"{holder} may run as root")


def _restricted_on_linux(context: Cursor, inherited: Cursor, name: str) -> Iterator[Fault]:
    if (context / "allowPrivilegeEscalation").value is not False:
        yield _fault(context / "allowPrivilegeEscalation", f"{name} allows privilege escalation")
    if (context / "seccompProfile").value is None and (inherited / "seccompProfile").value is None:
        yield _fault(context / "seccompProfile", f"{name} has no seccompProfile")
    if "ALL" not in (context / "capabilities" / "drop").sequence:
        yield _fault(context / "capabilities" / "drop", f"{name} does not drop ALL capabilities")
    for capability in (context / "capabilities" / "add").items():
        if capability.value != "NET_BIND_SERVICE":
            yield _fault(capability, f"{name} adds the capability {capability.value}")
