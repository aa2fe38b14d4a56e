"""A cluster made of namespaces: a login node and some hosts, which share a bridge and the file system.

Each host has its own name, network, /dev/shm, /run, System V IPC, process ids and monotonic clock. The bridge is
inside the login node's network namespace, so nothing can leave, and all of it ends with the processes that hold it.
"""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import build, build_library, linked_to, wait_for

SUBNET = "192.0.2"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
LINK = "eth0"

# As with ssh, the command gets none of the caller's environment, and starts in another directory.
RSH = f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
read -r pid <"${{0%/*}}/$1.pid" || exit 255
shift
exec env -i PATH={SYSTEM_PATH} HOME=/run TMPDIR=/run nsenter -t "$pid" -m -u -i -n -p -T sh -c "$*"
"""

# The first process of a node. As init it has to reap orphans, which ignoring SIGCHLD does.
INIT = """
import signal, socket, subprocess, sys
socket.sethostname(sys.argv[1])
for place in ("/dev/shm", "/run"):
    subprocess.run(["mount", "-n", "-t", "tmpfs", "tmpfs", place], check=True)
subprocess.run(["mount", "-n", "--bind", sys.argv[2], "/etc/hosts"], check=True)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print("up", flush=True)
signal.pause()
"""


def lone_rank():
    return build("lone_rank.c", *linked_to(build_library("lone_rank.c", "liblone_ucx.so", "-DLIBRARY")))


class Cluster:
    def __init__(self, job, count):
        probe = subprocess.run(["unshare", "--net", "--pid", "--time", "--fork", "true"], capture_output=True)
        if probe.returncode:
            pytest.skip("making network, process and time namespaces needs root and Linux 5.6")
        self.job = job
        self.hosts = [f"node{number}" for number in range(1, count + 1)]
        self.addresses = {name: f"{SUBNET}.{number}" for number, name in enumerate(["login", *self.hosts], 10)}
        self.files = job.directory / "cluster"
        self.files.mkdir()
        names = "".join(f"{address} {name}\n" for name, address in self.addresses.items())
        (self.files / "hosts").write_text("127.0.0.1 localhost\n" + names)
        self.rsh = self.files / "rsh"
        self.rsh.write_text(RSH)
        self.rsh.chmod(0o755)
        (self.files / "init").write_text(INIT)

        self.inits = {}
        self._boot("login")
        self._bring_up("login", f"link add {LINK} type bridge")
        for number, host in enumerate(self.hosts, 1):
            self._boot(host, "--pid", "--mount-proc", "--time", f"--monotonic={number * 100_000}")
            self.ip(
                "login",
                f"link add {host} type veth peer name {LINK} netns {self.inits[host]}",
                f"link set {host} master {LINK} up",
            )
            self._bring_up(host)

    def _boot(self, name, *more):
        unshare = ["unshare", "--mount", "--uts", "--ipc", "--net", "--fork", "--kill-child", *more]
        holder = self.job.start(
            *unshare, sys.executable, "-I", self.files / "init", name, self.files / "hosts", shim=False
        )
        holder.wait_for_output("up")
        (self.inits[name],) = set(holder.members()) - {holder.pid}
        (self.files / f"{name}.pid").write_text(f"{self.inits[name]}\n")

    def _bring_up(self, name, *first):
        address = f"address add {self.addresses[name]}/24 dev {LINK}"
        self.ip(name, *first, "link set lo up", address, f"link set {LINK} up")

    def ip(self, name, *commands):
        argv = ["nsenter", "-t", str(self.inits[name]), "-n", "ip", "-batch", "-"]
        subprocess.run(argv, input="\n".join(commands), text=True, check=True, timeout=30)

    def on(self, name, *argv):
        """Returns the command that runs `argv` on a node, in the test's directory and with its environment."""
        spaces = ["-m", "-u", "-i", "-n"] + (["-p", "-T"] if name != "login" else [])
        enter = ["nsenter", "-t", self.inits[name], *spaces, "--"]
        return [*enter, "env", "-C", self.job.directory, "TMPDIR=/run", *argv]

    def path(self, name, path):
        """Returns the path by which the test reaches a node's own file."""
        return Path(f"/proc/{self.inits[name]}/root{path}")

    def processes(self, host):
        """Returns a host's live processes, as {our pid for it: its name}."""
        space, found = os.readlink(f"/proc/{self.inits[host]}/ns/pid"), {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(process / "ns/pid") == space:
                    head, _, tail = (process / "stat").read_text().rpartition(") ")
                    if not tail.startswith("Z"):
                        found[int(process.name)] = head.partition("(")[2]
        return found

    def wait_until_gone(self, program, *hosts):
        for host in hosts or self.hosts:
            wait_for(lambda host=host: program not in self.processes(host).values(), f"{program} to leave {host}", 60)

    def cut(self, host):
        self.ip("login", f"link set {host} down")

    def freeze(self, host):
        """Silences a host as a power cut does: nothing on it runs, and no peer is told."""
        self.cut(host)
        for pid in self.processes(host):
            os.kill(pid, signal.SIGSTOP)

    def launcher(self, mpi, per_host=2):
        """Returns the command, without the program, that starts ranks on all hosts, in blocks, over TCP."""
        hosts = ",".join(f"{host}:{per_host}" for host in self.hosts)
        if mpi.hydra:
            options = ["-launcher", "rsh", "-launcher-exec", self.rsh, "-iface", LINK, "-hosts", hosts]
            options += ["-genv", "UCX_TLS", "tcp,self", "-genv", "UCX_NET_DEVICES", LINK]
            if mpi.name == "intel":  # it takes no counts from -hosts, and uses libfabric
                options += ["-ppn", per_host, "-genv", "FI_PROVIDER", "tcp", "-genv", "FI_TCP_IFACE", LINK]
        else:
            options = ["--allow-run-as-root", "--bind-to", "none", "--host", hosts]
            parameters = {"plm_rsh_agent": self.rsh, "plm_rsh_no_tree_spawn": 1, "mpi_yield_when_idle": 1}
            for name, value in (parameters | {"pml": "ob1", "btl": "self,tcp"}).items():
                options += ["--mca", name, value]
        return dataclasses.replace(mpi, options=tuple(options), enter=()).command(per_host * len(self.hosts))
