"""The Pod Security Standards, as the admission plugin of Kubernetes 1.34 enforces them."""

from collections.abc import Iterator

from opfit.objects.cursor import Cursor
from opfit.results.codes import Code
from opfit.validation.fault import Fault

_DEFAULT_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
).split()
_SAFE_SYSCTLS = [
    "kernel.shm_rmid_forced",
    *(
        f"net.ipv4.{name}"
        for name in "ip_local_port_range tcp_syncookies ping_group_range ip_unprivileged_port_start "
        "ip_local_reserved_ports tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes "
        "tcp_rmem tcp_wmem".split()
    ),
]
_SELINUX_TYPES = (None, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_CONFINED = ("RuntimeDefault", "Localhost")
_RESTRICTED_VOLUMES = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret"
_APP_ARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"


def violations(template: Cursor, level: str) -> list[Fault]:
    """Why a namespace at this level would refuse the pods of a template. A Pod is its own template."""
    if level not in ("baseline", "restricted"):
        return []
    pod = template / "spec"
    sorts = ("initContainers", "containers", "ephemeralContainers")
    containers = [each for sort in sorts for each in (pod / sort).items()]
    found = [*_baseline_pod(template), *(fault for each in containers for fault in _baseline_container(each))]
    if level == "restricted":
        found += _restricted(pod, containers)
    return list({fault.path: fault for fault in reversed(found)}.values())[::-1]


def _fault(cursor: Cursor, message: str) -> Fault:
    return Fault(Code.POD_SECURITY, cursor.path, message)


def _baseline_pod(template: Cursor) -> Iterator[Fault]:
    pod = template / "spec"
    for name in ("hostNetwork", "hostPID", "hostIPC"):
        if (pod / name).value is True:
            yield _fault(pod / name, f"{name} is true")
    for volume in (pod / "volumes").items():
        if (volume / "hostPath").value is not None:
            yield _fault(volume / "hostPath", f"volume {(volume / 'name').text} is a hostPath")
    for sysctl in (pod / "securityContext" / "sysctls").items():
        if (sysctl / "name").text not in _SAFE_SYSCTLS:
            yield _fault(sysctl, f"the sysctl {(sysctl / 'name').text} is not a safe one")
    for key, profile in (template / "metadata" / "annotations").fields():
        is_confined = profile.text in ("", "runtime/default") or profile.text.startswith("localhost/")
        if key.startswith(_APP_ARMOR_ANNOTATION) and not is_confined:
            yield _fault(profile, "an annotation switches AppArmor off")
    yield from _baseline_context(pod / "securityContext", "the pod")


def _baseline_container(container: Cursor) -> Iterator[Fault]:
    context, name = container / "securityContext", f"container {(container / 'name').text}"
    if (context / "privileged").value is True:
        yield _fault(context / "privileged", f"{name} is privileged")
    if (context / "procMount").value not in (None, "Default"):
        yield _fault(context / "procMount", f"{name} unmasks /proc")
    for capability in (context / "capabilities" / "add").items():
        if capability.value not in _DEFAULT_CAPABILITIES:
            yield _fault(capability, f"{name} adds the capability {capability.value}")
    for port in (container / "ports").items():
        if (port / "hostPort").value:
            yield _fault(port / "hostPort", f"{name} uses a host port")
    probes = (container / probe for probe in ("livenessProbe", "readinessProbe", "startupProbe"))
    for handler in (*probes, *(hook for _, hook in (container / "lifecycle").fields())):
        for host in (handler / "httpGet" / "host", handler / "tcpSocket" / "host"):
            if host.value:
                yield _fault(host, f"a probe or hook of {name} names a host")
    yield from _baseline_context(context, name)


def _baseline_context(context: Cursor, holder: str) -> Iterator[Fault]:
    """The fields that the security contexts of a pod and of a container both have."""
    if (context / "windowsOptions" / "hostProcess").value is True:
        yield _fault(context / "windowsOptions" / "hostProcess", f"{holder} is a host process")
    for field in ("seccompProfile", "appArmorProfile"):
        if (context / field).value is not None and (context / field / "type").value not in _CONFINED:
            yield _fault(context / field, f"the {field} of {holder} is unconfined")
    options = context / "seLinuxOptions"
    if (options / "type").value not in _SELINUX_TYPES or (options / "user").value or (options / "role").value:
        yield _fault(options, f"{holder} sets an SELinux user, role or type of its own")


def _restricted(pod: Cursor, containers: list[Cursor]) -> Iterator[Fault]:
    for volume in (pod / "volumes").items():
        for kind, source in volume.fields():
            if kind not in _RESTRICTED_VOLUMES.split() and source.value is not None:
                yield _fault(source, f"volume {(volume / 'name').text} is of the type {kind}")
    inherited = pod / "securityContext"
    yield from _root(inherited, "the pod")
    for container in containers:
        context, name = container / "securityContext", f"container {(container / 'name').text}"
        yield from _root(context, name)
        if (context / "runAsNonRoot").value is None and (inherited / "runAsNonRoot").value is None:
            yield _fault(context / "runAsNonRoot", f"{name} does not set runAsNonRoot")
        if (pod / "os" / "name").value != "windows":
            yield from _restricted_on_linux(context, inherited, name)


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
