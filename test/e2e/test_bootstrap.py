"""tools/bootstrap, with stand-ins for the package managers, and the rule that CI skips nothing."""

import os
import shutil
import sys

import pytest
from harness import ROOT

LOG = 'echo "${0##*/} $*"'
MANAGERS = {
    "apt": {"apt-get": LOG, "dpkg-query": 'for p in $INSTALLED; do echo "installed $p "; done'},
    "dnf": {"dnf": LOG, "rpm": 'case " $INSTALLED " in *" $3 "*) ;; *) exit 1 ;; esac'},
}


def bootstrap(job, manager, *arguments, installed=()):
    """Runs it with a PATH that holds no real package manager, sudo or make."""
    path = job.directory / "path"
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    for name in ("awk", "dirname", "env", "grep", "nproc", "sed", "tr", "xargs", "echo"):
        (path / name).symlink_to(shutil.which(name))
    for name, script in (MANAGERS.get(manager, {}) | {"make": LOG, "sudo": 'exec "$@"'}).items():
        (path / name).write_text(f"#!/bin/sh\n{script}\n")
        (path / name).chmod(0o755)
    environment = {"PATH": path, "INSTALLED": " ".join(installed)}
    return job.run(ROOT / "tools/bootstrap", *arguments, shim=False, env=environment)


def announced(process):
    return process.stderr.partition("installing with")[2].partition(": ")[2].split()


@pytest.mark.parametrize("manager, library", [("apt", "libdw-dev"), ("dnf", "elfutils-devel")])
def test_it_names_and_installs_only_what_is_missing(job, manager, library):
    dry = bootstrap(job, manager, "--dry-run", "demo")
    assert {"gcc", library} < set(announced(dry)) and dry.stdout == ""
    assert ("sudo" in dry.stderr) == (os.geteuid() != 0)

    partial = bootstrap(job, manager, "demo", installed=set(announced(dry)) - {library})
    (install,) = [line for line in partial.stdout.splitlines() if " install " in line]
    assert announced(partial) == [library] and install.endswith(f" {library}")
    assert partial.stdout.endswith("make -s demo\n")

    complete = bootstrap(job, manager, "demo", installed=announced(dry))
    assert complete.stderr == "" and all(line.startswith("make ") for line in complete.stdout.splitlines())


def test_the_tests_install_no_service(job):
    packages = announced(bootstrap(job, "apt", "--dry-run", "check"))
    assert "python3-pytest" in packages and not {"slurmctld", "munge", "nfs-kernel-server"} & set(packages)


def test_with_no_package_manager_it_lists_the_needs_and_builds(job):
    process = bootstrap(job, None, "build")
    assert process.status == 0 and "libjansson-dev" in process.stderr and process.stdout.endswith(" all\n")


@pytest.mark.parametrize(
    "ci, closing", [("", "0 passed, 0 failed, 3 skipped"), ("true", "0 passed, 2 failed, 1 skipped")]
)
def test_in_ci_only_gpu_tests_may_skip(job, ci, closing):
    tests = job.directory / "test"
    (tests / "gpu").mkdir(parents=True)
    for path in [*ROOT.glob("test/*.py"), ROOT / "test/pytest.ini"]:
        shutil.copy(path, tests)
    skipping = "import pytest\ndef test_it():\n    pytest.skip('why')\n"
    (tests / "test_plain.py").write_text(skipping)
    (tests / "gpu/test_gpu.py").write_text(skipping)
    (tests / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    pytest_run = job.run(
        sys.executable, "-m", "pytest", "--continue-on-collection-errors", tests, shim=False, env={"CI": ci}
    )

    assert pytest_run.stdout.splitlines()[-1] == closing
    assert pytest_run.status == bool(ci)
