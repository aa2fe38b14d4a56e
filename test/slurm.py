"""A real Slurm on a Cluster: munged and slurmctld on the login node, and slurmd on each host."""

import os
import shutil
import time

import pytest
from cluster import SYSTEM_PATH
from harness import wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={files}/munge.socket
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
TmpFS=/run
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MpiDefault=pmix
MessageTimeout=60
KillWait=30
NodeName={hosts} CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, cluster):
        if not all(shutil.which(name, path=SYSTEM_PATH) for name in ("munged", "slurmctld", "slurmd", "srun")):
            pytest.skip("Slurm and MUNGE are not installed; tools/bootstrap ci installs them")
        self.cluster, self.job = cluster, cluster.job
        files = cluster.files
        self.environment = {"SLURM_CONF": files / "slurm.conf", "PATH": SYSTEM_PATH}
        self.environment |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp", "OMPI_MCA_mpi_yield_when_idle": 1}
        (files / "slurm.conf").write_text(CONFIGURATION.format(files=files, hosts=",".join(cluster.hosts)))
        (files / "munge.key").touch(0o600)
        (files / "munge.key").write_bytes(os.urandom(64))

        places = [f"--{what}-file=/run/munge.{what}" for what in ("pid", "seed", "log")]
        self.start(
            "munged", "-F", "--force", f"--key-file={files}/munge.key", f"--socket={files}/munge.socket", *places
        )
        wait_for((files / "munge.socket").exists, "munged")
        controller = self.start("slurmctld", "-D", "-i")
        wait_for(lambda: "Running as primary" in controller.stderr, "slurmctld")
        for host in cluster.hosts:
            self.start("slurmd", "-D", host=host)
        wait_for(lambda: self.ask("sinfo", "-hNo", "%t").split() == ["idle"] * len(cluster.hosts), "idle nodes", 90)

    def start(self, *argv, host="login", env=None, **settings):
        environment = self.environment | (env or {})
        return self.job.start(*self.cluster.on(host, *argv), env=environment, **{"shim": False} | settings)

    def ask(self, *argv, **options):
        process = self.start(*argv, **options).wait(90)
        assert process.status == 0, process.stderr
        return process.stdout.strip()

    def submit(self, script, *options, **settings):
        """Returns the job's id. Its output goes to the file `output`."""
        return self.ask("sbatch", "--parsable", "-N2", "-n4", "-o", "output", *options, "--wrap", script, **settings)

    def output(self):
        path = self.job.directory / "output"
        return path.read_text() if path.exists() else ""

    def wait_until_over(self, number, limit=90):
        """Returns the job's last state."""

        def last_state():
            time.sleep(0.3)
            state = self.ask("squeue", "-ht", "all", "-j", number, "-o", "%T")
            return state not in ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING") and state

        return wait_for(last_state, f"the end of job {number}", limit)
