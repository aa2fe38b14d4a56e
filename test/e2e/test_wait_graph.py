"""The rules about waits, on logs written by the test: states and sizes that a real job does not give on demand."""

import pytest
from made_logs import MadeJob, call
from mpi_support import first, text_of

pytestmark = pytest.mark.quick


def receive(peer, tag=0, comm="1"):
    return call("MPI_Recv", "mpi", comm=comm, tag=tag, **{"from": peer})


def send(peer, tag=0):
    return call("MPI_Send", "mpi", comm="1", tag=tag, to=peer)


def collective(name, number, **arguments):
    return call(name, "mpi", comm="1", number=number, **arguments)


def stalled_job(job, calls, hosts=None, histories=None, threads=None, counts=False):
    """Rank r is in calls[r], or computes if that is None. `threads` has further keys for some ranks' threads.
    With `counts` the ranks say that they have sent and received nothing before; older shims do not say."""
    made = MadeJob(job, hosts or ["n"] * len(calls))
    for rank, open_call in enumerate(calls):
        thread = {"tid": 100 + rank, "main": True, "states": "RRR", "calls": [], "outside": 60}
        if open_call:
            thread["calls"] = [open_call | {"seconds": 60}]
        if open_call and rank < 4:
            made.log(rank, 70, "stall", round="r", call=open_call["name"], seconds=60, **thread)
        keys = {"collectives": {"1": histories[rank]}} if histories else {}
        if counts:
            made.log(rank, 70, "mpi_init", size=len(calls), counts=True)
            keys["traffic"] = {}
        thread |= (threads or {}).get(rank, {})
        made.log(rank, 71, "snapshot", round="r", reason="stall", interval=0.2, quiet=60, threads=[thread], **keys)
    return made


def confidence(report):
    return report["findings"][0]["confidence"]


def test_a_send_and_its_own_receive_are_no_deadlock(job):
    stalled_job(job, [send(1, tag=5), receive(0, tag=5)])
    assert first(job.report()) == ("stall", [0, 1])


@pytest.mark.parametrize(("moved", "expected"), [(False, "certain"), (True, "likely")])
def test_a_cycle_is_certain_only_if_no_rank_in_it_moved(job, moved, expected):
    stalled_job(
        job, [send(1, tag=5) | {"name": "MPI_Ssend"}, receive(0, tag=6)], threads={1: {"moved": moved}}, counts=True
    )
    report = job.report()
    assert (first(report), confidence(report)) == (("deadlock", [0, 1]), expected)


def test_a_cycle_that_a_lost_message_would_explain_is_not_certain(job):
    stalled_job(job, [receive(1), receive(0)], hosts=["a", "b"], threads={1: {"recent": [send(0)]}})
    report = job.report()
    assert (first(report), confidence(report)) == (("deadlock", [0, 1]), "likely")
    assert "losing it would look the same" in text_of(report)


def test_a_wait_with_unknown_requests_is_in_no_deadlock(job):
    requests = [{"name": "MPI_Irecv"} | receive(1)["args"]]
    stalled_job(job, [call("MPI_Waitany", "mpi", requests=requests, unknown=1), receive(0)])
    assert first(job.report())[0] == "stall"


def test_a_broadcast_does_not_need_every_member(job):
    calls = [collective("MPI_Bcast", 1, root=2), receive(0), None]
    stalled_job(job, calls, histories=["1 Bcast:2", "0", "0"])
    assert first(job.report()) == ("straggler", [2])


def test_a_wildcard_on_an_intercommunicator_waits_for_the_other_group(job):
    made = stalled_job(job, [receive(-1, comm="ab"), None, None])
    made.append(0, {"type": "comm", "id": "ab", "size": 3, "members": "0-1", "others": "2"})
    assert first(job.report()) == ("straggler", [2])


def test_collective_numbers_may_wrap(job):
    calls = [collective("MPI_Barrier", 0), collective("MPI_Barrier", 0), None]
    stalled_job(job, calls, histories=["0 Barrier Scan", "0 Barrier Scan", "4294967295 Scan"])
    assert first(job.report()) == ("straggler", [2])


def test_a_mismatch_with_no_majority_blames_no_side(job):
    calls = [collective("MPI_Barrier", 1), collective("MPI_Scan", 1)]
    stalled_job(job, calls, histories=["1 Barrier", "1 Scan"])
    report = job.report()
    assert (first(report), confidence(report)) == (("collective-mismatch", [0, 1]), "likely")


def terminated_job(job, calls, waited):
    """After 1,000 s, rank r has been in calls[r] for `waited`, or is killed before it logs if that is None."""
    made = MadeJob(job, ["n"] * len(calls))
    for rank, open_call in enumerate(calls):
        if open_call:
            thread = {"tid": 100 + rank, "main": True, "states": "RRR", "calls": [open_call | {"seconds": waited}]}
            made.log(rank, 1000, "signal", signal="SIGTERM", round="s")
            made.log(rank, 1000.1, "snapshot", round="s", reason="signal", quiet=waited, threads=[thread])


def test_long_waits_for_a_rank_killed_before_it_logs_name_it_and_no_bystander(job):
    terminated_job(job, [receive(1), receive(2), None, None], waited=90)
    report = job.report()
    assert (first(report), confidence(report)) == (("missing-ranks", [2]), "possible")
    assert "Ranks 0-1 wait for it" in text_of(report)


def test_short_waits_for_a_rank_killed_before_it_logs_are_no_finding(job):
    terminated_job(job, [receive(1), receive(2), None], waited=30)
    assert job.report()["findings"] == []


def test_a_deadlock_leaves_no_blame_for_a_rank_killed_before_it_logs(job):
    terminated_job(job, [receive(1), receive(0), receive(3), None], waited=90)
    assert [finding["id"] for finding in job.report()["findings"]] == ["deadlock"]


def test_a_death_after_an_oom_kill_says_so(job):
    made = MadeJob(job, ["n"] * 3)
    made.log(0, 5, "neighbour", process={"pid": 102, "rank": 2, "status": "dead"}, oom_kills=1)
    made.log(0, 6, "neighbour", process={"pid": 101, "rank": 1, "status": "dead"}, ending=True)
    report = job.report()
    assert first(report) == ("dead-rank", [2])
    assert "1 OOM kill" in text_of(report)


@pytest.mark.parametrize("members", ["0-9", "-1", "0-1:0", "x", "0,0,0,0", "0-99999999999999999999", ""])
def test_a_damaged_member_list_leads_to_no_culprit(job, members):
    made = stalled_job(job, [receive(-1, comm="ab"), None])
    made.append(0, {"type": "comm", "id": "ab", "members": members})
    assert first(job.report()) == ("stall", [0])


def test_a_cycle_through_very_many_ranks_fits_the_first_screen(job):
    size = 20000
    stalled_job(job, [receive((rank + 1) % size) for rank in range(size)])
    report = job.report()
    assert first(report) == ("deadlock", list(range(size)))
    assert len(report["findings"][0]["evidence"]) < 10
