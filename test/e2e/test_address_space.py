"""A job that is near its `ulimit -v` runs as it does without the shim."""

import pytest
from puppets import puppet


def test_a_single_threaded_process_gives_up_at_most_16_mib(job):
    program = puppet("address_space.c")
    watched = job.start(program, "measures")
    job.wait_for_records("setup")
    (job.directory / "go").touch()
    plain = job.run(program, "measures", shim=False)
    assert 0 < int(watched.wait().stdout) - int(plain.stdout) <= 16 * 1024


@pytest.mark.parametrize(("kib", "obstacle"), [(256, "map the node table"), (3072, "start the watchdog")])
def test_where_even_that_is_refused_the_shim_says_so_and_stands_aside(job, kib, obstacle):
    process = job.run(puppet("address_space.c"), "is_cramped", kib)
    assert (process.status, process.stdout) == (0, "results 0 0\n")
    (message,) = process.stderr.splitlines()
    assert f"cannot {obstacle}" in message and "ulimit -v" in message and "not watched" in message
