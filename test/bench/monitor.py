"""Measures the processor time that `hangtrap run` spends on the heartbeats of 1,000 hosts of 64 ranks.

The heartbeats are made up, and lie on a local file system. Exits with 1 if the target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import COMMAND

HOSTS, RANKS, SECONDS, TARGET = 1000, 64, 30, 0.02


def write_heartbeats(directory):
    directory.mkdir()
    for host in range(HOSTS):
        lines = [{"type": "state", "host": f"n{host}", "size": HOSTS * RANKS, "heartbeat": 10, "beat": 1}]
        where = {"type": "process", "status": "running", "call": "MPI_Allreduce", "inside": False, "seconds": 0}
        lines += [where | {"pid": 100 + rank, "rank": host * RANKS + rank} for rank in range(RANKS)]
        (directory / f"n{host}.state").write_text("".join(json.dumps({"v": 1} | line) + "\n" for line in lines))
        (directory / f"n{host}.jsonl").touch()


def processor_seconds(pid):
    """Counts a process, its children, and those that they have collected."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(processor_seconds, children))


def main():
    with tempfile.TemporaryDirectory() as logs:
        argv = [COMMAND, "run", "--dir", logs, "--", "sh", "-c", "echo; exec sleep 600"]
        with subprocess.Popen(argv, env=os.environ | {"HANGTRAP_JOB": "big"}, stdout=subprocess.PIPE) as run:
            run.stdout.readline()
            write_heartbeats(Path(logs, "big"))
            before = processor_seconds(run.pid)
            time.sleep(SECONDS)
            share = (processor_seconds(run.pid) - before) / SECONDS
            run.kill()
    print(f"watching {HOSTS} hosts takes {share:.2%} of a core (target: under {TARGET:.0%})")
    return share >= TARGET


if __name__ == "__main__":
    sys.exit(main())
