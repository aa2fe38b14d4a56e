"""Each way of installing hangtrap gives a copy that catches a hang."""

import os
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from cluster import SYSTEM_PATH, lone_rank
from harness import ABORT_SOON, BUILD, COMMAND, MPICH, ROOT, frames_of, line_of, verdicts
from puppets import QUICK_ABORT, puppet

VERSION = re.search(r"^VERSION := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
PACKAGING = ROOT / "tools/packaging"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"{' and '.join(missing)} not installed")


needs_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this tree is not a git checkout")


def succeed(job, *argv, **options):
    process = job.run(*argv, **{"shim": False, "limit": 900} | options)
    assert process.status == 0, process.stderr
    return process.stdout


def make(job, *arguments, tree=ROOT):
    """Runs make as on a machine without CUDA. Of this tree it uses a copy of the build, which it may change."""
    build = job.directory / "build"
    if tree == ROOT and not build.exists():
        shutil.copytree(BUILD / "obj", build / "obj")
    if tree == ROOT and "-Werror" in (build / "obj/compiling").read_text():
        arguments += ("WERROR=-Werror",)  # or all would be compiled again
    clean = ["env", "-u", "MAKEFLAGS", "-u", "CUDA_HOME", f"PATH={SYSTEM_PATH}"]
    return succeed(job, *clean, "make", "-sj2", "-C", tree, f"BUILD={build}", *arguments)


def assert_catches_a_hang(job, command):
    launch = MPICH.command(2, MPICH.build("hosts.c"), "lag", 1)
    run = job.run(command, "run", "--", *launch, shim=False, **ABORT_SOON)

    assert run.status != 0 and re.search(r"Cause.*rank 1 ", run.stderr) and "lag_behind" in run.stderr
    library = succeed(job, command, "run", "printenv", "LD_PRELOAD").strip()
    assert Path(library).is_relative_to(Path(command).resolve().parent.parent)


def files_under(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir())


@pytest.mark.parametrize("libdir", ["lib", "lib/some-triplet/private"])
def test_an_installed_tree_works_after_it_is_moved(job, libdir):
    before, after = job.directory / "before", job.directory / "after"
    make(job, "install", f"prefix={before}", f"libdir={before}/{libdir}")
    before.rename(after)
    shutil.rmtree(job.directory / "build")

    assert_catches_a_hang(job, after / "bin/hangtrap")
    assert "ok    self-test" in job.run(after / "bin/hangtrap", "doctor", shim=False).stdout


def test_uninstall_removes_what_install_staged_and_no_more(job):
    stage = job.directory / "a stage"
    make(job, "install", f"DESTDIR={stage}", "prefix=/opt/ht")
    installed = files_under(stage / "opt/ht")
    (stage / "opt/ht/bin/other").touch()
    make(job, "uninstall", f"DESTDIR={stage}", "prefix=/opt/ht")

    assert {"bin/hangtrap", "lib/libhangtrap.so", "share/man/man1/hangtrap.1"} <= set(installed)
    assert files_under(stage) == ["opt/ht/bin/other"]


@needs("dpkg-shlibdeps")
def test_the_debian_package_works(job):
    make(job, "deb")
    (package,) = (job.directory / "build").glob(f"hangtrap_{VERSION}_*.deb")
    succeed(job, "dpkg-deb", "--extract", package, "root")

    depends = succeed(job, "dpkg-deb", "--field", package, "Depends")
    assert "libdw1" in depends and not re.search("mpi|ucx|cuda|verbs", depends)
    assert_catches_a_hang(job, job.directory / "root/usr/bin/hangtrap")


@needs_git
def test_a_clone_of_a_git_url_works(job):
    succeed(job, "git", "clone", "-q", ROOT.as_uri(), "clone")
    make(job, "install", f"prefix={job.directory}/prefix", "CFLAGS=-O0", tree=job.directory / "clone")
    shutil.rmtree(job.directory / "clone")

    assert_catches_a_hang(job, job.directory / "prefix/bin/hangtrap")


@needs_git
@needs("rpmbuild", "rpm2cpio", "cpio")
def test_the_rpm_built_from_the_tarball_works(job):
    # Debian's rpm knows of no installed package, so it cannot check what the build requires.
    make(job, "rpm", f"RPMFLAGS=--nodeps --quiet --dbpath {job.directory}/rpmdb")
    with tarfile.open(job.directory / f"build/hangtrap-{VERSION}.tar.gz") as tarball:
        assert {name.split("/")[0] for name in tarball.getnames()} == {f"hangtrap-{VERSION}"}
    (package,) = (job.directory / "build/rpm/RPMS").glob(f"*/hangtrap-{VERSION}-*.rpm")
    succeed(job, "sh", "-c", 'rpm2cpio "$0" | cpio -id', package)

    assert_catches_a_hang(job, job.directory / "usr/bin/hangtrap")


def test_the_recipes_are_of_this_version():
    assert re.search(r"^Version: +(.*)", (PACKAGING / "hangtrap.spec").read_text(), re.MULTILINE)[1] == VERSION
    assert set(re.findall(r"\d+\.\d+\.\d+", (PACKAGING / "spack/package.py").read_text())) == {VERSION}


def test_built_against_glibc_2_28_the_library_works_under_that_glibc(job):
    sysroot = next(ROOT.glob("build/sysroot/*/sysroot"), None) or pytest.skip("run tools/bootstrap ci for glibc 2.28")
    # Debian's compiler would find its own headers, start files and unwinder first.
    unwinder = next(ROOT.glob("build/sysroot/lib/gcc/*/*/libgcc_eh.a")).parent
    own = subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()
    headers = f"-nostdinc -isystem {own} -isystem {sysroot}/usr/include"
    libraries = f"-B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64 -L{sysroot}/lib64 -L{unwinder}"
    compiler = f"gcc --sysroot={sysroot} {libraries} {headers}"
    loader = f"-Wl,--dynamic-linker={sysroot}/lib64/ld-2.28.so"
    source = ROOT / "test/programs/lone_rank.c"
    make(job, "shim", f"CC={compiler}", "CFLAGS=-O2", f"BUILD={job.directory}/old")
    succeed(job, *shlex.split(compiler), "-shared", "-fPIC", "-DLIBRARY", source, "-o", "libucp.so.0")
    succeed(job, *shlex.split(compiler), "-g", source, "-L.", "-l:libucp.so.0", "-o", "old_rank", loader)

    environment = {"LD_PRELOAD": job.directory / "old/lib/libhangtrap.so", "LD_LIBRARY_PATH": f"{sysroot}/lib64:."}
    rank = job.start("./old_rank", "stall", env=environment, **ABORT_SOON).wait_for_output("running")
    assert "libc-2.28.so" in Path(f"/proc/{rank.pid}/maps").read_text()
    assert rank.wait().status == 124
    report = job.report()
    assert verdicts(report) == [("stall", [0])]
    assert ("main", line_of("lone_rank.c", "the stall")) in frames_of(report, 0)


def first_existing(*paths):
    return next((path for path in paths if os.path.exists(path)), None) or pytest.skip(f"there is no {paths[0]}")


def test_the_modules_give_the_command_and_watch_every_job(job):
    init = first_existing("/usr/share/modules/init/bash", "/usr/share/Modules/init/bash")
    make(job, "install", f"prefix={job.directory}/before")
    prefix = (job.directory / "before").rename(job.directory / "after")
    use = f". {init}; module use {prefix}/share/hangtrap/modulefiles"
    show = 'command -v hangtrap; echo "${LD_PRELOAD-none}"'

    assert succeed(job, "bash", "-c", f"{use}; module load hangtrap; {show}") == f"{prefix}/bin/hangtrap\nnone\n"
    script = f"{use}; module load hangtrap-preload; {lone_rank()} stall"
    assert job.run("bash", "-c", script, shim=False, **ABORT_SOON).status == 124
    script = f"{use}; module load hangtrap-preload; module unload hangtrap-preload; {show}"
    assert succeed(job, "bash", "-c", script).endswith("none\n")


@pytest.mark.parametrize(
    "typed, expected",
    [
        ("d", {"doctor", "dump"}),
        ("help ru", {"run"}),
        ("run --", {"--abort", "--dir", "--gpu-dump", "--timeout", "--help"}),
        ("run --dir s", {"some-logs"}),
        ("run --abort -- printen", {"printenv"}),
        ("report --format ", {"text", "json", "dot", "html"}),
        ("status s", {"some-logs", "some.jsonl"}),
        ("doctor s", set()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bash_completes(job, typed, expected):
    library = first_existing("/usr/share/bash-completion/bash_completion")
    (job.directory / "some-logs").mkdir()
    (job.directory / "some.jsonl").touch()
    words = ["hangtrap", *typed.split(" ")]
    script = f"""
        PATH={COMMAND.parent}:$PATH; . {library}; . {PACKAGING}/completion.bash; compopt() {{ :; }}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1} COMP_LINE="hangtrap {typed}"
        COMP_POINT=${{#COMP_LINE}}; _hangtrap hangtrap; echo "${{COMPREPLY[@]}}"
    """
    assert set(succeed(job, "bash", "-c", script).split()) == expected


@needs("ld.gold")
def test_the_library_works_when_linked_by_gold(job):
    make(job, "shim", "LDFLAGS=-fuse-ld=gold")
    library = job.directory / "build/lib/libhangtrap.so"
    assert "gold" in succeed(job, "readelf", "-n", library)
    assert job.run(puppet("stalls.c"), "asleep", env={"LD_PRELOAD": library}, **QUICK_ABORT).status == 124
    assert "asleep" in dict(frames_of(job.report(), 0))
