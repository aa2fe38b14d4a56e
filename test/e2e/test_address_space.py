"""A job that is near its `ulimit -v` runs as it does without the shim."""

import re

from puppets import puppet


def test_a_single_threaded_process_gives_up_at_most_16_mib(job):
    program = puppet("address_space.c")
    watched = job.start(program, "measures")
    job.wait_for_records("setup")
    (job.directory / "go").touch()
    plain = job.run(program, "measures", shim=False)
    assert 0 < int(watched.wait().stdout) - int(plain.stdout) <= 16 * 1024


def test_where_even_that_is_refused_the_shim_says_so_and_stands_aside(job):
    """The room grows until the process is watched, so that each obstacle is met whatever its size."""
    obstacles = set()
    for kib in range(256, 16 * 1024, 256):
        process = job.run(puppet("address_space.c"), "is_cramped", kib)
        assert (process.status, process.stdout) == (0, "results 0 0\n")
        if job.records("start"):
            break
        (message,) = process.stderr.splitlines()
        assert "ulimit -v" in message and "not watched" in message
        obstacles.add(re.search("cannot (.*?):", message)[1])
    assert job.records("start") and {"map the node table", "start the watchdog"} <= obstacles
