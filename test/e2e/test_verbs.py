"""Real libibverbs and a real kernel driver; see rdma.py."""

import errno
import os
import re

import pytest
from harness import (
    ABORT_SOON,
    LIBRARY,
    MPICH,
    OPEN_MPI_UCX,
    build,
    build_library,
    frames_of,
    line_of,
    verdicts,
    wait_for,
)
from rdma import PATIENCE, race, verbs_program
from why_support import finding_ids, first_finding


def counts(job):
    """Returns how often each verbs call was made and failed."""
    calls = job.report()["calls"].items()
    return {name: (call["count"], call["failed"]) for name, call in calls if name.startswith("ibv_")}


def on_adapter(job):
    return {"TEST_ADAPTER": job.adapter.name}


def test_every_entry_point_is_counted_and_answers_as_without_the_shim(verbs):
    command = (verbs_program("verbs_register.c"), "every")
    plain = verbs.run(*command, env=on_adapter(verbs), shim=False)
    watched = verbs.run(*command, env=on_adapter(verbs))
    assert (watched.status, watched.stdout) == (0, plain.stdout)
    assert f"errno {errno.EDOM}" in watched.stdout
    assert counts(verbs) == {
        "ibv_reg_mr": (1, 0),
        "ibv_reg_mr_iova": (1, 0),
        "ibv_reg_mr_iova2": (3, 0),
        "ibv_rereg_mr": (1, int("rereg 0" not in plain.stdout)),
        "ibv_dereg_mr": (3, 0),
    }
    assert verbs.records("exit")[0]["gates"]["register"]["taken"] == 4, "nested wrappers take one turn"


@pytest.mark.parametrize("route", ["dlvsym", "dlsym", "old", "plugin"])
def test_a_library_loaded_locally_is_watched(verbs, route):
    argument = build_library("verbs_routes.c", "plugin.so", "-DPLUGIN", "-libverbs") if route == "plugin" else route
    plain = verbs.run(build("verbs_routes.c"), argument, shim=False)
    watched = verbs.run(build("verbs_routes.c"), argument)
    assert (watched.status, watched.stdout) == (0, plain.stdout)
    seen = counts(verbs)
    assert seen["ibv_reg_mr_iova2"] == seen["ibv_dereg_mr"] == (1, 0)
    assert seen.get("ibv_reg_mr") == ((1, 0) if route in ("dlvsym", "dlsym") else None)


@pytest.mark.parametrize("order", [1, -1], ids=["shim-first", "shim-last"])
def test_another_interposer_still_sees_registrations(verbs, order):
    preload = " ".join(map(str, [LIBRARY, build_library("verbs_interposer.c", "other.so")][::order]))
    process = verbs.run(verbs_program("verbs_register.c"), "every", env=on_adapter(verbs) | {"LD_PRELOAD": preload})
    assert (process.status, process.stdout.count("interposed")) == (0, 3)
    assert counts(verbs)["ibv_reg_mr_iova2"] == (3, 0)


def test_probes_are_no_failures(verbs):
    assert verbs.run(verbs_program("verbs_register.c"), "probes", env=on_adapter(verbs)).status == 1
    assert counts(verbs) == {"ibv_reg_dmabuf_mr": (1, 0), "ibv_reg_mr_iova2": (1, 0)}
    assert not verbs.records("failure")


def test_registrations_race_without_the_shim(vm):
    assert any(race(vm, shim=False) for _ in range(5))


def test_the_semaphore_alone_cures_the_race(vm):
    assert race(vm, rounds=10, retries=0, lock_wait="2m", timeout="5m") == 0
    assert counts(vm)["ibv_reg_mr_iova2"] == (40, 0)
    assert finding_ids(vm) == []


@pytest.mark.alone
def test_retries_alone_cure_the_race(vm):
    for _ in range(5):
        assert race(vm, serialize="none") == 0
        if failures := vm.records("failure"):
            break
    assert failures and all(failure["recovered"] and failure["error"] == "ENOMEM" for failure in failures)
    assert finding_ids(vm) == ["registration-race"]


def run_pair(job, *command):
    """Runs a server and its client on loopback."""
    port = 20000 + os.getpid() % 10000
    server = job.start(*command, "-p", port, job="server")
    listening = f"until ss -ltnH sport = {port} | grep -q .; do sleep 0.2; done"
    assert job.run("sh", "-c", listening, shim=False).status == 0
    client = job.run(*command, "-p", port, "localhost", job="client")
    assert (client.status, server.wait().status) == (0, 0)
    for name in ("server", "client"):
        report = job.report(job.logs / name)
        assert report["calls"]["ibv_reg_mr_iova2"]["count"] >= 1 and not report["findings"]
    return client


def test_ib_write_bw_runs(verbs):
    adapter = verbs.adapter
    client = run_pair(verbs, "ib_write_bw", "-d", adapter.name, "-i", adapter.port, "-x", adapter.gid, "-F", "-n", 20)
    assert client.stdout.split("MsgRate[Mpps]")[1].split()[:2] == ["65536", "20"]


def test_ibv_rc_pingpong_runs(verbs):
    adapter = verbs.adapter
    options = ("-d", adapter.name, "-i", adapter.port, "-g", adapter.gid, "-n", 20, "-c")
    client = run_pair(verbs, "ibv_rc_pingpong", *options)
    assert "20 iters in" in client.stdout and "invalid" not in client.stdout


@pytest.mark.parametrize("mpi", [OPEN_MPI_UCX, MPICH], ids=lambda mpi: mpi.name)
def test_an_mpi_job_over_ucx_rc_runs(verbs, mpi):
    env = {
        "UCX_TLS": "rc,ud,self",
        "UCX_NET_DEVICES": f"{verbs.adapter.name}:{verbs.adapter.port}",
        "UCX_UD_VERBS_ETH_DGID_CHECK": "n",
        "MPIR_CVAR_NOLOCAL": 1,
    }
    process = verbs.run(*mpi.command(2, mpi.build("verbs_mpi.c")), env=env, timeout="5m", limit=PATIENCE)
    assert process.status == 0 and process.stdout.count("intact") == 2
    count, failed = counts(verbs)["ibv_reg_mr_iova2"]
    assert count >= 4 and failed == 0 and finding_ids(verbs) == []
    (adapter,) = [each for each in verbs.records("facts")[-1]["adapters"] if each["name"] == verbs.adapter.name]
    assert adapter["ports"][verbs.adapter.port - 1]["state"] == "ACTIVE"


def test_polling_an_empty_queue_is_a_stall(verbs):
    assert verbs.run(verbs_program("verbs_poll.c"), "never", env=on_adapter(verbs), **ABORT_SOON).status == 124
    stall = verbs.records("stall")[0]
    assert (stall["call"], stall["class"], stall["polling"]) == ("ibv_poll_cq", "progress", True)
    report = verbs.report()
    assert verdicts(report) == [("stall", [0])], "and no adapter-mismatch"
    assert "await_completion" in [function for function, _ in frames_of(report, 0)]


def test_polling_with_rare_completions_is_no_stall(verbs):
    settings = ABORT_SOON | {"timeout": "3s"}
    assert verbs.run(verbs_program("verbs_poll.c"), 7, env=on_adapter(verbs), **settings).status == 0
    assert verbs.records("start") and not verbs.records("stall")


def test_a_registration_blocked_in_the_kernel_is_reported_while_mmap_blocks(vm):
    folder = f"/run/hold-{vm.directory.stat().st_ino}"
    vm.run("mkdir", folder, shim=False)
    server = vm.start(build("fuse_hold.c", "-lfuse3"), "-f", folder, shim=False).wait_for_output("mounted")
    process = vm.start(verbs_program("verbs_blocked.c"), f"{folder}/data", timeout="10s")
    server.wait_for_output("holding")
    # The writer's first pass needs page faults; see LIMITS in hangtrap(7).
    wait_for(lambda: vm.records("setup") and list(vm.logs.glob("*/*.state")), "the first pass", PATIENCE)
    (vm.directory / "go").touch()
    both = f"until [ $(cat /proc/{process.pid}/task/*/stat | grep -c 'blocked) D') -ge 2 ]; do sleep 0.2; done"
    vm.run("sh", "-c", both, shim=False)
    reader = vm.start("cat", f"/proc/{process.pid}/maps", shim=False)

    vm.wait_for_records("snapshot", limit=PATIENCE)
    assert reader.status is None and not reader.stdout and "mapped" not in process.stdout
    finding = first_finding(vm, "kernel-stuck", [0])
    assert re.search(r"(?m)^It waits in \S+ on /dev/infiniband/uverbs0\.$", finding["text"])
    assert "dmesg" in finding["text"]
    frames = frames_of(vm.report(), 0)
    assert ("pin_file", line_of("verbs_blocked.c", "/* blocks */")) in frames
    assert "map_more" in [function for function, _ in frames]

    server.kill()
    assert (process.wait().status, process.stdout, reader.wait().status) == (1, "mapped\n", 0)
