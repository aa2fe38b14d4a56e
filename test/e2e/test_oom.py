"""The count of OOM kills that a neighbour reads from its cgroup when it finds a rank dead."""

import os
import re
from pathlib import Path

import pytest
from harness import wait_for
from puppets import Island, as_rank, puppet
from rdma import PATIENCE
from why_support import first_finding

GROUP = "/sys/fs/cgroup/job"
MAKE_GROUP = f"""
mount -t cgroup2 none /sys/fs/cgroup && echo +memory >/sys/fs/cgroup/cgroup.subtree_control &&
mkdir {GROUP} && echo 48M >{GROUP}/memory.max
"""
IN_GROUP = ("sh", "-c", f'echo $$ >{GROUP}/cgroup.procs && exec "$@"', "sh")


def test_a_real_oom_kill_is_named_and_one_before_the_job_is_not_counted(vm):
    """In the guest, since the tests may own no cgroup of this machine. This is cgroup v2."""
    eater = (*IN_GROUP, puppet("surroundings.c"), "eats_memory")
    assert vm.run("sh", "-c", MAKE_GROUP, shim=False).status == 0
    (vm.directory / "go").touch()
    assert vm.run(*eater, shim=False).status == 137

    vm.start(*IN_GROUP, puppet("stalls.c"), "idle", env=as_rank(0, 2)).wait_for_output("watched")
    assert vm.run(*eater, env=as_rank(1, 2)).status == 137
    (seen,) = vm.wait_for_records("neighbour", limit=PATIENCE)
    assert "oom_kill 2\n" in vm.run("cat", f"{GROUP}/memory.events", shim=False).stdout
    assert seen["oom_kills"] == 1
    text = first_finding(vm, "dead-rank", [1])["text"]
    assert "probably out of memory" in text and "counted 1 OOM kill." in text


def own_counter():
    """Returns the file that counts this process's OOM kills, and the kernel's text for it with {} as the count."""
    groups = Path("/proc/self/cgroup").read_text()
    if legacy := re.search(r":memory:(.*)", groups):
        return f"sys/fs/cgroup/memory{legacy[1]}/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill {}\n"
    (unified,) = re.findall(r"(?m)^0::(.*)", groups)
    return f"sys/fs/cgroup{unified}/memory.events", "max 9\noom 8\noom_kill {}\noom_group_kill 0\n"


@pytest.mark.parametrize(
    ("before", "after", "counted"),
    [(0, 1, 1), (3, 5, 2), (3, 3, None), (None, 3, None), (3, None, None)],
    ids=["first", "more", "none-new", "unreadable-at-first", "unreadable-at-last"],
)
def test_only_a_known_rise_of_the_count_blames_memory(job, before, after, counted):
    """On a stand-in for /sys/fs/cgroup, laid out as this machine's is: v1 if it has that, and otherwise v2."""
    node = Island(job, "mount -t tmpfs tmpfs /dev/shm && mount -t tmpfs tmpfs /sys/fs/cgroup")
    name, text = own_counter()
    counter = node.root / name
    counter.parent.mkdir(parents=True, exist_ok=True)

    counter.write_text("" if before is None else text.format(before))
    ranks = [node.start(puppet("stalls.c"), "idle", env=as_rank(rank, 2)).wait_for_output("watched") for rank in (0, 1)]
    job.wait_for_records("start", 2)
    counter.write_text("" if after is None else text.format(after))
    ranks[1].kill()
    (seen,) = job.wait_for_records("neighbour")
    assert seen.get("oom_kills") == counted
    assert bool(re.search("out of memory|OOM", first_finding(job, "dead-rank", [1])["text"])) == bool(counted)


@pytest.mark.parametrize(("limit", "shown", "suspect"), [(1 << 20, "1 MiB", True), (1 << 30, "1 GiB", False)])
def test_a_dead_ranks_size_stands_beside_the_limit_above_its_cgroup(job, limit, shown, suspect):
    """On the same stand-in, whose limit kills nobody."""
    node = Island(job, "mount -t tmpfs tmpfs /dev/shm && mount -t tmpfs tmpfs /sys/fs/cgroup")
    legacy = "oom_control" in own_counter()[0]
    top = node.root / "sys/fs/cgroup" / ("memory/memory.limit_in_bytes" if legacy else "memory.max")
    top.parent.mkdir(exist_ok=True)
    top.write_text(f"{limit}\n")
    ranks = [node.start(puppet("stalls.c"), "idle", env=as_rank(rank, 2), heartbeat="100ms") for rank in (0, 1)]
    wait_for(lambda: sum(path.read_text().count('"resident"') for path in job.logs.glob("*/*.state")) == 2, "sizes")
    pages = int(Path(f"/proc/{ranks[1].pid}/statm").read_text().split()[1])
    ranks[1].kill()
    (seen,) = job.wait_for_records("neighbour")
    assert seen["process"]["resident"] == pytest.approx(pages * os.sysconf("SC_PAGESIZE"), rel=0.3)
    text = first_finding(job, "dead-rank", [1])["text"]
    assert re.search(rf"Rank 1 last had [\d.]+ MiB resident.*; its cgroup's limit is {shown}", text)
    assert ("OOM" in text) == suspect
