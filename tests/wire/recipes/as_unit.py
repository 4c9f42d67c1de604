"""as_unit.py UNIT COMMAND...: runs a command with the capabilities and restrictions of a systemd unit.

The lab has no service manager, so this applies them as systemd.exec(5) describes. It needs a mount namespace of its
own. Those that guard what the daemon never touches, such as ProtectHostname, are left out.
"""
import errno
import mmap
import os
import socket
import subprocess
import sys

import seccomp  # type: ignore

NAMESPACES = {"mnt": 0x20000, "cgroup": 0x2000000, "uts": 0x4000000, "ipc": 0x8000000, "user": 0x10000000,
              "pid": 0x20000000, "net": 0x40000000}
READ_ONLY = {"ProtectSystem=yes": ["/usr"], "ProtectSystem=full": ["/usr", "/etc"],
             "ProtectHome=read-only": ["/home", "/root"], "ProtectControlGroups=yes": ["/sys/fs/cgroup"],
             "ProtectKernelTunables=yes": ["/proc/sys", "/sys/fs/bpf"]}

with open(sys.argv[1]) as unit:
    LINES = unit.read().splitlines()


def setting(key: str) -> list[str]:
    return [word for line in LINES if line.startswith(key + "=") for word in line.split("=", 1)[1].split()]


def system_calls(name: str) -> set[str]:
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True).splitlines()[1:]
    members = [line.strip() for line in listing if line.strip() and "#" not in line]
    return {call for member in members for call in system_calls(member)}


def restrict_files() -> None:
    subprocess.check_call(["mount", "--make-rslave", "/"])
    for path in filter(os.path.exists, (path for line in LINES for path in READ_ONLY.get(line, []))):
        subprocess.check_call(["mount", "--bind", "--read-only", path, path])
    if "PrivateTmp=yes" in LINES:
        subprocess.check_call(["mount", "--types", "tmpfs", "tmpfs", "/tmp"])


def restrict_arguments() -> None:
    rules = seccomp.SyscallFilter(seccomp.ALLOW)

    def refuse_flag(call: str, argument: int, flag: int) -> None:
        rules.add_rule(seccomp.ERRNO(errno.EPERM), call, seccomp.Arg(argument, seccomp.MASKED_EQ, flag, flag))

    if families := {getattr(socket, name) for name in setting("RestrictAddressFamilies")}:
        for family in set(range(64)) - families:
            rules.add_rule(seccomp.ERRNO(errno.EAFNOSUPPORT), "socket", seccomp.Arg(0, seccomp.EQ, family))
    if allowed := setting("RestrictNamespaces"):
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
        rules.add_rule(seccomp.ERRNO(errno.EPERM), "setns", seccomp.Arg(1, seccomp.EQ, 0))
        for kind in NAMESPACES.keys() - allowed:
            for call, argument in ("unshare", 0), ("clone", 0), ("setns", 1):
                refuse_flag(call, argument, NAMESPACES[kind])
    if "MemoryDenyWriteExecute=yes" in LINES:
        refuse_flag("mmap", 2, mmap.PROT_WRITE | mmap.PROT_EXEC)
        refuse_flag("mprotect", 2, mmap.PROT_EXEC)
    rules.load()


def restrict_system_calls() -> None:
    rules = seccomp.SyscallFilter(seccomp.ERRNO(getattr(errno, setting("SystemCallErrorNumber")[0])))
    for call in {call for name in setting("SystemCallFilter") for call in system_calls(name)}:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) != -1:  # systemd too skips those that are unknown
            rules.add_rule(seccomp.ALLOW, call)
    rules.load()


restrict_files()
restrict_arguments()
restrict_system_calls()
capabilities = "".join(",+" + name.removeprefix("CAP_").lower() for name in setting("CapabilityBoundingSet"))
os.execvp("setpriv", ["setpriv", "--no-new-privs", "--bounding-set", "-all" + capabilities, *sys.argv[2:]])
