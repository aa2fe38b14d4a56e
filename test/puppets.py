"""Programs that run scenarios inside stand-ins for watched calls, and a node of their own to run them on."""

import os
from pathlib import Path

from harness import PROGRAMS, build, build_library, linked_to, wait_for

QUICK = {"timeout": "500ms", "grace": "200ms"}
QUICK_ABORT = QUICK | {"action": "abort"}


def puppet_library():
    return build_library("puppet.c", "libpuppet.so")


def puppet(source, *flags, **options):
    return build(source, *flags, *linked_to(puppet_library()), **options)


def cuda_named_puppet():
    """The shim finds a privately loaded library by its name."""
    return build_library("puppet.c", "libcuda.so.1")


def run_both_ways(job, *argv, **options):
    plain, shimmed = job.run(*argv, shim=False, env=options.get("env")), job.run(*argv, **options)
    assert (shimmed.status, shimmed.stdout, shimmed.stderr) == (plain.status, plain.stdout, plain.stderr)
    return shimmed


def java(job, *sources):
    """Compiles Java programs into the job's directory, and returns the start of a command that runs one."""
    compiler = job.run("javac", "-d", ".", *(PROGRAMS / source for source in sources), shim=False, limit=180)
    assert compiler.status == 0, compiler.stderr
    return ["java", "-cp", "."]


def watching_agent():
    """Returns the option that has a JVM make a watched call."""
    return f"-agentpath:{build_library('jvm_agent.c', 'libagent.so', *linked_to(cuda_named_puppet()))}"


def as_rank(rank, size, run="run"):
    """Returns the environment that a launcher would give one rank."""
    return {"FLUX_TASK_RANK": rank, "FLUX_JOB_SIZE": size, "FLUX_JOB_ID": run}


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


class Island:
    """A /dev/shm, mounts and System V objects that no other process shares."""

    def __init__(self, job, setup="mount -t tmpfs tmpfs /dev/shm"):
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        script = f"{setup} && echo ready && exec sleep 600"
        self.job = job
        self.holder = job.start("unshare", *user, "--mount", "--ipc", "sh", "-c", script, shim=False)
        wait_for(lambda: "ready" in self.holder.stdout or self.holder.status is not None, "the namespaces")
        assert self.holder.status is None, self.holder.stderr
        self.root = Path(f"/proc/{self.holder.pid}/root")
        self.shm = self.root / "dev/shm"
        self.enter = ["nsenter", "--target", self.holder.pid, "--mount", "--ipc", f"--wdns={job.directory}"]
        self.enter += ["--user", "--preserve-credentials"] if user else []

    def start(self, *argv, **options):
        return self.job.start(*self.enter, *argv, **options)

    def run(self, *argv, limit=60, **options):
        return self.start(*argv, **options).wait(limit)

    def semaphores(self):
        """Returns the key, id and size of each System V semaphore set."""
        lines = self.run("cat", "/proc/sysvipc/sem", shim=False).stdout.splitlines()[1:]
        return [(key, number, int(size)) for key, number, _, size, *_ in map(str.split, lines)]

    def leftovers(self):
        return sorted(self.shm.iterdir()) + self.semaphores()
