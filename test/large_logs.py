"""Makes the logs of a large job by multiplying the ranks of a real, small one, so the format is the library's own."""

import json
import random
import re

from harness import ABORT_SOON, MPICH

WAITER, STRAGGLER = 2, 1  # ranks of the recorded job
LEAVES = 2000  # distinct instructions at which waiting ranks are sampled


def record_straggler(job):
    """Runs four ranks, of which one never reaches MPI_Allreduce, and returns the job's log directory."""
    job.run(*MPICH.command(4, MPICH.build("report_job.c"), "spin"), **ABORT_SOON)
    (directory,) = job.logs.iterdir()
    return directory


def _line(record):
    return json.dumps(record, separators=(",", ":")) + "\n"


def _template(records, rank):
    """Returns one rank's lines as a format string, with a field for all that differs between ranks."""
    text = "".join(_line(record) for record in records if record.get("rank") == rank and record["type"] != "node")
    pid = int(re.search(r'"pid":(\d+)', text)[1])
    for pattern, replacement in [
        (r'"(pid|tid)":(\d+)', lambda m: f'"{m[1]}":%({"pid" if int(m[2]) == pid else "tid"})d'),
        (r'"(rank|to|from)":\d+', r'"\1":%(\1)d'),
        (r'"size":4\b', '"size":%(size)d'),
        (r'"(t|mono|seconds|quiet|outside|interval)":(\d+)(\.\d+)?', r'"\1":\2.%(noise)03d'),
        (r'"cpu":0\.\d+', '"cpu":0.%(noise)03d'),
        (r'"shm_free":(\d+)\d{3}', r'"shm_free":\1%(noise)03d'),
    ]:
        text = re.sub(pattern, replacement, text)
    return text


def multiply(recorded, directory, ranks, hosts, culprit):
    """Writes a job of `ranks` ranks on `hosts` hosts, in which `culprit` is the straggler."""
    (events,) = ([json.loads(line) for line in path.open()] for path in recorded.glob("*.jsonl"))
    (states,) = ([json.loads(line) for line in path.open()] for path in recorded.glob("*.state"))
    definitions = "".join(_line(record) for record in events if "pid" not in record)
    snapshot = [record for record in events if record["type"] == "snapshot" and record["rank"] == WAITER][-1]
    sampled = next(thread["stack"] for thread in snapshot["threads"] if thread.get("main"))
    frames = next(record["frames"] for record in events if record.get("id") == sampled).lstrip("=")
    library = next(record["id"] for record in events if "libucp" in record.get("path", ""))
    templates = {rank: (_template(events, rank), _template(states[1:], rank)) for rank in (WAITER, STRAGGLER)}
    chance = random.Random(1)

    directory.mkdir(parents=True)
    for number in range(hosts):
        host = {"host": f"node{number:04}", "job": directory.name}
        log, state = [_line(events[0] | host), definitions], [_line(states[0] | host | {"size": ranks})]
        for rank in range(number * ranks // hosts, (number + 1) * ranks // hosts):
            pid, leaf = chance.randrange(1000) * 4000 + rank % 2000 * 2 + 2, chance.randrange(LEAVES) + 1
            fields = {"rank": rank, "to": (rank + 1) % ranks, "from": (rank - 1) % ranks, "size": ranks}
            fields |= {"pid": pid, "tid": pid + 1, "noise": chance.randrange(1000)}
            own_events, own_state = templates[STRAGGLER if rank == culprit else WAITER]
            stack = {"v": 1, "type": "stack", "frames": f"={library}+{0x4A000 + leaf:x} {frames}", "id": f"{leaf:x}"}
            log += [_line(stack), (own_events % fields).replace(sampled, stack["id"])]
            state.append(own_state % fields)
        (directory / f"{host['host']}.jsonl").write_text("".join(log))
        (directory / f"{host['host']}.state").write_text("".join(state))
    return directory
