"""Writes logs record by record, for orders of events and for damage that a real job does not give on demand."""

import fcntl
import json
import os
import pty
import select
import shutil
import struct
import termios
import time

from harness import COMMAND, ROOT

KEPT = ROOT / "test/data/format-1"


def call(name, kind="sync", **arguments):
    return {"name": name, "class": kind, "args": arguments}


class MadeJob:
    """A job whose rank r has pid 100 + r and runs on hosts[r]. `skew` shifts a host's wall clock."""

    def __init__(self, job, hosts, name="made", skew=None, settings=None):
        self.directory, self.hosts, self.skew = job.logs / name, hosts, skew or {}
        self.directory.mkdir(parents=True)
        for rank, host in enumerate(hosts):
            if hosts.index(host) == rank:
                self.log(rank, 0, "node", host=host, job=name, settings={"HANGTRAP_SLOTS": "1"} | (settings or {}))
            self.log(rank, 0, "start", size=len(hosts), program="app")

    def append(self, rank, record):
        with (self.directory / f"{self.hosts[rank].encode().hex()}.jsonl").open("a") as file:
            file.write(json.dumps({"v": 1} | record, separators=(",", ":")) + "\n")

    def log(self, rank, at, kind, /, **keys):
        wall = 1e9 + at + self.skew.get(self.hosts[rank], 0)
        self.append(rank, {"type": kind, "t": wall, "mono": at, "pid": 100 + rank, "rank": rank} | keys)

    def write_state(self, name, host=None):
        """Saves a heartbeat in which ranks are inside a call: those of `host`, or all as if on the first host."""
        ranks = [rank for rank, own in enumerate(self.hosts) if host in (None, own)]
        host = host or self.hosts[0]
        lines = [{"type": "state", "host": host, "size": len(self.hosts), "heartbeat": 30}]
        inside = {"type": "process", "status": "running", "call": name, "inside": True, "seconds": 5}
        lines += [inside | {"pid": 100 + rank, "rank": rank} for rank in ranks]
        path = self.directory / f"{host.encode().hex()}.state"
        path.write_text("".join(json.dumps({"v": 1} | line) + "\n" for line in lines))
        return path

    def snapshot(self, rank, at, round, name=None, reason="stall", **keys):
        thread = {"tid": 100 + rank, "main": True, "states": "RRR", "calls": [call(name)] if name else []} | keys
        self.log(rank, at, "snapshot", round=round, reason=reason, threads=[thread])

    def stall(self, rank, at, round, name="cuMemFree_v2", seconds=60):
        keys = {"tid": 100 + rank, "call": name, "class": "sync", "calls": [call(name)], "seconds": seconds}
        self.log(rank, at, "stall", round=round, **keys)
        self.snapshot(rank, at + 0.1, round, name, stalled=True)

    def recover(self, rank, at, seconds=70):
        self.log(rank, at, "recovered", tid=100 + rank, seconds=seconds)

    def fault(self, rank, at, signal="SIGSEGV", **keys):
        self.log(rank, at, "fault", signal=signal, code=1, address="10", tid=100 + rank, began=at, **keys)


def copy_kept(job, name):
    """Copies one of the kept jobs of format 1 into a test's log directory."""
    return shutil.copytree(KEPT / name, job.logs / name)


def on_terminal(job, *arguments, env=None, columns=100):
    """Runs the command with its output and errors on a terminal, and returns what it showed."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {"TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C.UTF-8"} | (env or {})
    redirected = ("sh", "-c", 'exec "$@" >"$0" 2>&1', os.ttyname(slave))
    process = job.start(*redirected, COMMAND, *arguments, shim=False, env=environment)
    shown, deadline = b"", time.monotonic() + 120
    while (running := process.status is None) or select.select([master], [], [], 0.2)[0]:
        assert time.monotonic() < deadline, "the command did not end"
        if not running or select.select([master], [], [], 0.05)[0]:
            shown += os.read(master, 65536)
    os.close(master)
    os.close(slave)
    return shown.decode().replace("\r\n", "\n")
