"""Builds test programs and runs them, each with a time limit and in a session of its own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from builder import compiled

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / "lib/libhangtrap.so"
COMMAND = BUILD / "bin/hangtrap"
PROGRAMS = ROOT / "test/programs"

C_FLAGS = ["-g", "-O1", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{ROOT}"]
LOCAL_UCX = {"UCX_TLS": "sm,self", "UCX_NET_DEVICES": "lo"}
ABORT_SOON = {"timeout": "2s", "action": "abort", "grace": "500ms"}


def build(source, *flags, compiler="gcc", name=None, base_flags=C_FLAGS):
    """Compiles a file of test/programs, unless the result is up to date, and returns the result's path."""
    source = PROGRAMS / source
    return compiled([compiler, *base_flags, source, *flags], BUILD / "test", name or source.stem)


def installed(path, goal):
    """Returns a path that a goal of tools/bootstrap installs, or skips the test."""
    if not path.exists():
        import pytest  # the benchmarks use this module too

        pytest.skip(f"there is no {path}; `tools/bootstrap {goal}` installs it")
    return path


def conda_prefix(name):
    """Returns the directory of a conda-forge environment that tools/bootstrap lists, or skips the test."""
    return installed(ROOT / "build/conda" / name / "conda-meta", f"conda {name}").parent.resolve()


def build_library(source, soname, *flags, **options):
    return build(source, "-shared", "-fPIC", f"-Wl,-soname,{soname}", *flags, name=soname, **options)


def linked_to(library):
    """Returns the flags that link a program to a library of build_library."""
    return [library, f"-Wl,-rpath,{library.parent}"]


def faketime_library():
    (path,) = Path("/usr").glob("lib*/**/faketime/libfaketimeMT.so.1")
    return path


def line_of(source, marker):
    """Returns the number of the one line of a test program that holds `marker`."""
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if marker in line]
    return number


def wait_for(condition, what, limit=30):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + limit
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


@dataclass(frozen=True)
class Mpi:
    """An MPI, and the way to keep its traffic on this machine."""

    name: str
    suffix: str
    options: tuple
    hydra: bool = False
    conda: str = ""  # the environment that it comes from; a test that uses it skips if that is missing
    root: Path = None  # or the directory that its wheels are installed in
    enter: tuple = ()  # what the launcher runs under

    def tool(self, name):
        if self.root:  # Intel's mpirun would take mpiexec.hydra from PATH
            name = "mpiexec.hydra" if name == "mpirun" else name
            return str(installed(self.root / "bin" / name, "intel"))
        if self.conda:
            return str(conda_prefix(self.conda) / "bin" / name)
        return name + self.suffix if shutil.which(name + self.suffix) else name

    def build(self, source, *flags, compiler="mpicc", **options):
        rpath = [f"-Wl,-rpath,{conda_prefix(self.conda)}/lib"] if self.conda else []
        return build(source, *flags, *rpath, compiler=self.tool(compiler), **options)

    def command(self, ranks, *argv):
        return [*self.enter, self.tool("mpirun"), *self.options, "-np", ranks, *argv]


_OPEN_MPI = (
    *("--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"),
)
_OVER_UCX = ("--mca", "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any")
OPEN_MPI = Mpi("openmpi", ".openmpi", (*_OPEN_MPI, "--mca", "pml", "ob1", "--mca", "btl", "self,vader"))
OPEN_MPI_UCX = Mpi("openmpi-ucx", ".openmpi", (*_OPEN_MPI, *_OVER_UCX, "--mca", "btl", "self"))
MPICH = Mpi("mpich", ".mpich", ("-iface", "lo"), hydra=True)
MPIS = [OPEN_MPI, OPEN_MPI_UCX, MPICH]

# conda-forge's wrappers would look for conda-forge's compilers.
os.environ.update({f"{mpi}_{key}": tool for mpi in ("OMPI", "MPICH") for key, tool in [("CC", "gcc"), ("CXX", "g++")]})
# Open MPI 5 refuses to be confined to loopback, so it gets a network that has nothing else.
_AS_ROOT = () if os.geteuid() == 0 else ("--map-root-user",)
LOOPBACK_ONLY = ("unshare", *_AS_ROOT, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
_OPEN_MPI_5 = ("--allow-run-as-root", "--map-by", ":OVERSUBSCRIBE", "--bind-to", "none", "--mca", "pml", "ob1")
OPEN_MPI_5 = Mpi("openmpi5", "", (*_OPEN_MPI_5, "--mca", "btl", "self,sm"), conda="openmpi", enter=LOOPBACK_ONLY)
MPICH_5 = Mpi("mpich5", "", ("-iface", "lo"), hydra=True, conda="mpich")
MVAPICH = Mpi("mvapich", "", ("-iface", "lo"), hydra=True, conda="mvapich")
os.environ["I_MPI_ROOT"] = str(ROOT / "build/intel")
INTEL_MPI = Mpi("intel", "", ("-genv", "I_MPI_PIN", "off"), hydra=True, root=ROOT / "build/intel", enter=LOOPBACK_ONLY)


def open_mpi_files_in(directory):
    """Returns the variables that keep Open MPI's files in a directory. A killed job leaves its segments behind, and
    one that ends removes the session directory that another, just starting, was about to use."""
    parts = ("btl_vader", "btl_sm", "osc_sm", "osc_rdma")  # Open MPI 5 calls vader sm
    names = [*(f"OMPI_MCA_{part}_backing_directory" for part in parts), "OMPI_MCA_orte_tmpdir_base"]
    return dict.fromkeys(names, directory)


class Process:
    """A started command. Its output goes to files, so that nothing it leaves behind can block the test."""

    def __init__(self, argv, environment, directory, number, **options):
        self.argv = [str(word) for word in argv]
        self._out, self._err = directory / f".stdout{number}", directory / f".stderr{number}"
        options.setdefault("stdin", subprocess.DEVNULL)
        with self._out.open("ab") as out, self._err.open("ab") as err:
            self.popen = subprocess.Popen(
                self.argv, env=environment, cwd=directory, stdout=out, stderr=err, start_new_session=True, **options
            )
        self.pid = self.popen.pid

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    @property
    def status(self):
        """The exit code, minus the fatal signal, or None while it runs."""
        return self.popen.poll()

    def wait(self, limit=60):
        try:
            self.popen.wait(limit)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{self.argv} still runs after {limit} s:\n{self.stderr}") from None
        return self

    def wait_for_output(self, text, limit=30):
        wait_for(lambda: text in self.stdout, repr(text), limit)
        return self

    def members(self):
        """Returns the live processes of its session, and their descendants."""
        parents, found = {}, set()
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                fields = stat.read_text(errors="replace").rpartition(")")[2].split()
                if fields[0] != "Z" or int(fields[17]) > 1:
                    parents[int(stat.parent.name)] = int(fields[1])
                    if int(fields[3]) == self.pid:
                        found.add(int(stat.parent.name))
        while children := {pid for pid, parent in parents.items() if parent in found} - found:
            found |= children
        return sorted(found)

    def kill(self):
        """Stops all before it kills any: MVAPICH crashes in MPI_Finalize if it outlives its launcher."""
        members = self.members()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in members:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(10)


class Job:
    """A test's scratch directory, with the commands that it starts and the logs that they leave."""

    def __init__(self, directory, env=None):
        self.directory = directory
        self.env = env or {}
        self.logs = directory / "hangtrap-logs"
        self.processes = []

    def start(self, *argv, shim=True, env=None, popen=None, **settings):
        """Starts a command. `timeout="2s"` means HANGTRAP_TIMEOUT=2s, and so on."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("HANGTRAP_", "LD_PRELOAD"))}
        environment |= LOCAL_UCX | self.env | ({"LD_PRELOAD": LIBRARY} if shim else {})
        environment |= {f"HANGTRAP_{name.upper()}": value for name, value in settings.items()} | (env or {})
        environment = {name: str(value) for name, value in environment.items()}
        self.processes.append(Process(argv, environment, self.directory, len(self.processes), **(popen or {})))
        return self.processes[-1]

    def run(self, *argv, limit=60, **options):
        return self.start(*argv, **options).wait(limit)

    def hangtrap(self, *arguments, **options):
        return self.run(COMMAND, *arguments, shim=False, **options)

    def records(self, kind=None):
        """Returns the whole lines logged so far, by all jobs and hosts."""
        files = sorted(self.logs.glob("*/*.jsonl"))
        records = [json.loads(line) for path in files for line in path.read_bytes().split(b"\n")[:-1]]
        return [record for record in records if kind in (None, record["type"])]

    def wait_for_records(self, kind, count=1, limit=30):
        wait_for(lambda: len(self.records(kind)) >= count, f"{count} {kind} record(s)", limit)
        return self.records(kind)

    def report(self, *arguments):
        """Returns the JSON report of the newest job."""
        process = self.hangtrap("report", "--format", "json", *arguments)
        assert process.status in (0, 1), process.stderr
        report = json.loads(process.stdout)
        assert process.status == bool(report["findings"])
        return report

    def close(self):
        for process in self.processes:
            process.kill()
            print(f"$ {' '.join(process.argv)}\n{process.stdout[-3000:]}{process.stderr[-3000:]}")


def verdicts(report):
    """Returns a report's findings as (id, ranks) pairs."""
    return [(finding["id"], finding["ranks"]) for finding in report["findings"]]


def frames_of(report, rank):
    """Returns the frames of all of a rank's threads as (function, line) pairs."""
    groups = [group for group in report["groups"] if rank in group["ranks"]]
    return [(frame["function"], frame["line"]) for group in groups for frame in group["frames"]]
