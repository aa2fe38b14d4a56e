"""Runs commands against real verbs: on an adapter where there is one, else in one long-lived rxe-vm guest."""

import itertools
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, LIBRARY, ROOT, Job, build, wait_for

PATIENCE = 150  # seconds; the guest is emulated, and may share its cores

VM_SETTINGS = {"RXE_VM_KEEP": f"{ROOT}\n{BUILD}", "RXE_VM_NICE": -6}

# Runs each script that appears in the queue. `read` waits without the cost of a new process.
SERVER = """
cd "$1" && mkfifo /run/never && exec 9<>/run/never && : >ready
for ((n = 0; ; n++)); do
    until [[ -e $n.sh ]]; do [[ -e stop ]] && exit; read -r -t 0.1 -u 9; done
    (setsid bash $n.sh >$n.out 2>$n.err 9>&- & echo $! >$n.pid; wait $!; echo $? >$n.status) 2>/dev/null &
done
"""


@dataclass(frozen=True)
class Adapter:
    name: str
    port: int
    gid: int


def real_adapter():
    for state in sorted(Path("/sys/class/infiniband").glob("*/ports/*/state")):
        if "ACTIVE" in state.read_text():
            ethernet = "Ethernet" in state.with_name("link_layer").read_text()
            return Adapter(state.parents[2].name, int(state.parent.name), int(ethernet))
    return None


class Guest:
    """A guest that shares `shared` with the host, for a `with` statement. With a movable zone, pins can race."""

    def __init__(self, shared, queue, kernel_arguments="movablecore=1G"):
        self.queue, self.numbers = queue, itertools.count()
        settings = VM_SETTINGS | {"RXE_VM_KERNEL_ARGS": kernel_arguments, "RXE_VM_TIMEOUT": 7200}
        ends_with_us = ("setpriv", "--pdeathsig", "TERM", "env", "-C", shared)
        boot = (*ends_with_us, ROOT / "test/rxe-vm", "bash", "-c", SERVER, "server", queue)
        self.machine = Job(queue).start(*boot, shim=False, env=settings)

    def wait_for(self, name, limit=PATIENCE):
        wait_for(lambda: (self.queue / name).exists() or self.machine.status is not None, name, limit)
        assert self.machine.status is None, self.machine.stderr

    def submit(self, script):
        number = next(self.numbers)
        (self.queue / "next").write_text(script)
        (self.queue / "next").rename(self.queue / f"{number}.sh")
        return GuestProcess(self, number, script)

    def __enter__(self):
        try:
            self.wait_for("ready", 900)  # the first boot downloads a kernel
        except BaseException:
            self.machine.kill()
            raise
        return self

    def __exit__(self, *_):
        (self.queue / "stop").touch()
        try:
            self.machine.wait(PATIENCE)
        finally:
            self.machine.kill()


class GuestProcess:
    """Like harness.Process, except that a fatal signal shows as 128 plus its number."""

    def __init__(self, guest, number, script):
        self.guest, self.number, self.argv = guest, number, [script]

    def _read(self, suffix):
        path = self.guest.queue / f"{self.number}.{suffix}"
        return path.read_text(errors="replace") if path.exists() else ""

    stdout = property(lambda self: self._read("out"))
    stderr = property(lambda self: self._read("err"))

    @property
    def pid(self):
        return int(wait_for(lambda: self._read("pid"), "a process in the guest", PATIENCE))

    @property
    def status(self):
        text = self._read("status")
        return int(text) if text else None

    def wait(self, limit=PATIENCE):
        wait_for(lambda: self.status is not None, self.argv, limit)
        return self

    def wait_for_output(self, text, limit=PATIENCE):
        wait_for(lambda: text in self.stdout, repr(text), limit)
        return self

    def kill(self):
        if self.status is None:
            self.guest.submit(f"kill -KILL -- -{self.pid}").wait()


class GuestJob(Job):
    """A job whose commands run in the guest, apart from `hangtrap`, which reads their logs on the host."""

    adapter = Adapter("rxe0", 1, 1)

    def __init__(self, directory, guest):
        super().__init__(directory)
        self.guest, self.host = guest, Job(directory)

    def start(self, *argv, shim=True, env=None, **settings):
        environment = {"LD_PRELOAD": LIBRARY} if shim else {}
        environment |= {f"HANGTRAP_{name.upper()}": value for name, value in settings.items()} | (env or {})
        words = ["env", "-C", self.directory, *(f"{name}={value}" for name, value in environment.items()), *argv]
        self.processes.append(self.guest.submit("exec " + shlex.join(map(str, words))))
        return self.processes[-1]

    def run(self, *argv, limit=PATIENCE, **options):
        return super().run(*argv, limit=limit, **options)

    def hangtrap(self, *arguments, **options):
        return self.host.hangtrap(*arguments, **options)

    def close(self):
        super().close()
        self.host.close()


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    with Guest(tmp_path_factory.getbasetemp(), tmp_path_factory.mktemp("guest")) as booted:
        yield booted


@pytest.fixture
def vm(tmp_path, guest):
    """A job in the guest, for tests that need its kernel or its root."""
    job = GuestJob(tmp_path, guest)
    yield job
    job.close()


@pytest.fixture
def verbs(request):
    """A job that has an `adapter`."""
    if not (adapter := real_adapter()):
        return request.getfixturevalue("vm")
    job = request.getfixturevalue("job")
    job.adapter = adapter
    return job


def as_rank(job, rank, size):
    """Returns the variables with which srun would start one rank of this test's job."""
    step = {"SLURM_JOB_ID": job.directory.stat().st_ino, "SLURM_STEP_ID": len(list(job.logs.glob("*")))}
    return step | {"SLURM_PROCID": rank, "SLURM_NTASKS": size, "SLURM_STEP_NUM_TASKS": size}


def start_ranks(job, size, *argv, env=None, **options):
    variables = [as_rank(job, rank, size) | (env or {}) for rank in range(size)]
    return [job.start(*argv, env=own, **options) for own in variables]


def verbs_program(source, *flags):
    return build(source, "-libverbs", *flags)


def sharing_program():
    sources = ["shim/pin/range.c", *(f"shim/base/{name}.c" for name in ("mappings", "system", "json"))]
    sources += [f"common/{name}.c" for name in ("probe", "task", "text")]
    return build("sharing.c", "-O2", *(ROOT / name for name in sources))


def race(job, rounds=3, **options):
    """Returns how many registrations of four ranks failed. On a busy host, a round with a race takes seconds."""
    shared = f"/dev/shm/race-{os.getpid()}-{len(job.processes)}"
    ranks = start_ranks(job, 4, verbs_program("verbs_race.c"), shared, 4, rounds, 8 << 20, **options)
    assert all(rank.wait().stdout for rank in ranks), [rank.stderr for rank in ranks]
    return sum(int(rank.stdout) for rank in ranks)
