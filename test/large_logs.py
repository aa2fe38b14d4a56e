"""Makes the logs of a large job by multiplying the ranks of a real, small one, so the format is the library's own.

What differs between real ranks differs here: pids, clocks, peers, message sizes and counts, a communicator for each
row of a grid, and the instruction at which each was sampled. As in a real log, a host's ranks interleave, and it
defines each stack once.
"""

import json
import random
import re

from harness import ABORT_SOON, MPICH

WAITER, STRAGGLER = 2, 1  # ranks of the recorded job
LEAVES = 2000  # distinct instructions at which waiting ranks are sampled
ROW = 1000  # ranks that share a communicator


def record_straggler(job):
    """Runs four ranks, of which one never reaches MPI_Allreduce, and returns the job's log directory."""
    job.run(*MPICH.command(4, MPICH.build("report_job.c"), "spin"), **ABORT_SOON)
    (directory,) = job.logs.iterdir()
    return directory


def _line(record):
    return json.dumps(record, separators=(",", ":")) + "\n"


def _templates(records, rank):
    """Returns one rank's lines as format strings, with a field for all that differs between ranks."""
    text = "".join(_line(record) for record in records if record.get("rank") == rank and record["type"] != "node")
    pid = int(re.search(r'"pid":(\d+)', text)[1])
    peers = {str((rank + 1) % 4): "%(to)d", str((rank - 1) % 4): "%(from)d"}
    counts = {"0": "0", "1": "%(n)d"}
    for pattern, replacement in [
        (r'"(pid|tid)":(\d+)', lambda m: f'"{m[1]}":%({"pid" if int(m[2]) == pid else "tid"})d'),
        (r'"(rank|to|from)":\d+', r'"\1":%(\1)d'),
        (r'"size":4\b', '"size":%(size)d'),
        (r'(recv_tag":\d+,"bytes"):4', r"\1:%(bytes)d"),
        (r'(?<=[" ])(\d):(\d+):([01]):([01])', lambda m: f"{peers[m[1]]}:{m[2]}:{counts[m[3]]}:{counts[m[4]]}"),
        (r'"collectives":\{', '"collectives":{"%(row)x":"%(row_count)d Bcast:0 Allreduce",'),
        (r'"(t|quiet|outside|interval|seconds)":(\d+)(\.\d+)?', r'"\1":\2.%(noise)03d'),
        (r'"mono":(\d+)(\.\d+)?', r'"mono":\1.%(noise)03d%(noise)03d'),
        (r'"cpu":0\.\d+', '"cpu":0.%(noise)03d'),
        (r'"shm_free":(\d+)\d{3}', r'"shm_free":\1%(noise)03d'),
    ]:
        text = re.sub(pattern, replacement, text)
    return text.splitlines(keepends=True)


def multiply(recorded, directory, ranks, hosts, culprit):
    """Writes a job of `ranks` ranks on `hosts` hosts, in which `culprit` is the straggler."""
    (events,) = ([json.loads(line) for line in path.open()] for path in recorded.glob("*.jsonl"))
    (states,) = ([json.loads(line) for line in path.open()] for path in recorded.glob("*.state"))
    definitions = "".join(_line(record) for record in events if "pid" not in record)
    snapshot = [record for record in events if record["type"] == "snapshot" and record["rank"] == WAITER][-1]
    sampled = next(thread["stack"] for thread in snapshot["threads"] if thread.get("main"))
    frames = next(record["frames"] for record in events if record.get("id") == sampled).lstrip("=")
    library = next(record["id"] for record in events if "libucp" in record.get("path", ""))
    templates = {
        rank: ([line.replace(sampled, "%(leaf)x") for line in _templates(events, rank)], _templates(states[1:], rank))
        for rank in (WAITER, STRAGGLER)
    }
    stacks = [
        _line({"v": 1, "type": "stack", "frames": f"={library}+{0x4A000 + leaf:x} {frames}", "id": f"{leaf:x}"})
        for leaf in range(LEAVES + 1)
    ]
    chance = random.Random(1)

    directory.mkdir(parents=True)
    for number in range(hosts):
        host = {"host": f"node{number:04}", "job": directory.name}
        state, leaves = [_line(states[0] | host | {"size": ranks})], set()
        steps = [[] for _ in range(max(len(lines) for lines, _ in templates.values()))]
        for rank in range(number * ranks // hosts, (number + 1) * ranks // hosts):
            pid = chance.randrange(1000) * 4000 + rank % 2000 * 2 + 2
            fields = {"rank": rank, "to": (rank + 1) % ranks, "from": (rank - 1) % ranks, "size": ranks}
            fields |= {"pid": pid, "tid": pid + 1, "noise": chance.randrange(1000), "n": chance.randrange(1, 10_000)}
            fields |= {"bytes": 8 * chance.randrange(10_000), "row": 0x9F3C00000000 + rank // ROW}
            fields["row_count"] = 100 + rank // ROW
            fields["leaf"] = int(LEAVES ** chance.random())  # a few instructions of a loop take most of its time
            own_events, own_state = templates[STRAGGLER if rank == culprit else WAITER]
            for step, line in zip(steps, own_events):
                step.append(line % fields)
            state += [line % fields for line in own_state]
            leaves.add(fields["leaf"])
        log = [_line(events[0] | host), definitions, *(stacks[leaf] for leaf in leaves), *map("".join, steps)]
        (directory / f"{host['host']}.jsonl").write_text("".join(log))
        (directory / f"{host['host']}.state").write_text("".join(state))
    return directory
