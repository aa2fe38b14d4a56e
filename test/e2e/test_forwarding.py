"""`hangtrap run` gets the library and settings to other hosts, whatever else the launcher is told to pass."""

import pytest
from cluster import Cluster, lone_rank
from harness import COMMAND, LIBRARY
from mpi_support import BOTH

OPEN_MPIS = [mpi for mpi in BOTH if not mpi.hydra]
SHOW = ["sh", "-c", 'echo "$MINE|$LD_PRELOAD"; exec "$0" quick']
OTHER = "libm.so.6"


def each(mpis):
    return pytest.mark.parametrize("mpi", mpis, ids=lambda mpi: mpi.name)


def run_remotely(job, mpi, *options, env=None, wrapper=()):
    """Returns what the ranks saw of MINE and LD_PRELOAD, having checked that the settings reached them."""
    cluster = Cluster(job, 2)
    job.logs = job.directory / "my logs; $HOME"
    run = [COMMAND, "run", "--timeout", "7m", "--dir", job.logs.name, "--", *wrapper]
    command = [*run, *cluster.launcher(mpi, 1), *options, *SHOW, lone_rank()]
    process = job.run(*cluster.on("login", *command), shim=False, env=env, retries=5)

    assert process.status == 0, process.stderr
    nodes = job.records("node")
    assert [node["host"] for node in nodes] == cluster.hosts
    assert len({node["job"] for node in nodes}) == 1
    assert {(node["settings"]["HANGTRAP_TIMEOUT"], node["settings"]["HANGTRAP_RETRIES"]) for node in nodes} == {
        ("420s", "5")
    }
    (seen,) = {line for line in process.stdout.splitlines() if "|" in line}
    return tuple(seen.split("|"))


@each(OPEN_MPIS)
def test_open_mpi_alone_forwards_nothing(job, mpi):
    cluster = Cluster(job, 2)
    assert job.run(*cluster.on("login", *cluster.launcher(mpi, 1), lone_rank())).status == 0
    assert not job.logs.exists()


@each(BOTH)
def test_a_launcher_inside_a_script_forwards_both_preloads(job, mpi):
    seen = run_remotely(job, mpi, env={"LD_PRELOAD": OTHER}, wrapper=["sh", "-c", '"$@"', "script"])
    assert seen == ("", f"{OTHER}:{LIBRARY}")


@each(OPEN_MPIS)
@pytest.mark.parametrize("way", ["x", "env-list", "env-list-variable", "tune"])
def test_the_users_own_exports_still_arrive(job, mpi, way):
    (job.directory / "tune").write_text("-x MINE=kept\n")
    options = {
        "x": ["-x", "MINE=kept"],
        "env-list": ["--mca", "mca_base_env_list", "MINE=kept"],
        "tune": ["--tune", job.directory / "tune"],
    }
    env = {} if way in options else {"OMPI_MCA_mca_base_env_list": "MINE=kept"}
    assert run_remotely(job, mpi, *options.get(way, []), env=env) == ("kept", str(LIBRARY))


@each(BOTH)
def test_a_preload_on_the_launchers_command_line_gains_the_library(job, mpi):
    options = ["-genv", "LD_PRELOAD", OTHER] if mpi.hydra else ["-x", f"LD_PRELOAD={OTHER}"]
    assert run_remotely(job, mpi, *options) == ("", f"{OTHER}:{LIBRARY}")
