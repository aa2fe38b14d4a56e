"""Intel MPI, from its wheels. `make check-conda` runs the other MPI tests on it."""

import re

from cluster import Cluster
from harness import ABORT_SOON, INTEL_MPI, verdicts


def test_ranks_on_two_hosts_share_a_name_that_no_other_run_has(job):
    cluster = Cluster(job, 2)
    options = ["-bootstrap", "rsh", "-bootstrap-exec", cluster.rsh, "-iface", "eth0", "-hosts", "node1,node2"]
    launcher = cluster.on("login", INTEL_MPI.tool("mpirun"), *options, "-ppn", 1, "-n", 2)
    variables = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0", "I_MPI_PIN": "off"}
    program = INTEL_MPI.build("mpi/naps.c")

    assert job.run(*launcher, program, env=variables).status == 0
    assert job.run(*launcher, program, "late", env=variables, **ABORT_SOON | {"timeout": "4s"}).status != 0
    names = [path.name for path in job.logs.iterdir()]
    assert len(names) == 2 and all(re.fullmatch("hydra-[0-9a-f]+", name) for name in names)
    report = job.report()
    assert verdicts(report) == [("straggler", [1])] and report["hosts"] == 2
    assert not any("differ" in note for note in report["notes"])
