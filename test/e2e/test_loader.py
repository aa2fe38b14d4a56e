"""First watched calls that meet the loader: in constructors and destructors, and behind its locks."""

import os
import shutil
import sys

import pytest
from harness import PROGRAMS, build, build_library, frames_of, line_of, linked_to
from puppets import QUICK_ABORT, Island, cuda_named_puppet, puppet, puppet_library, run_both_ways


def eager_plugin(*flags):
    library = build_library("other_apis.c", "libcuda.so.1", PROGRAMS / "puppet.c")
    return build_library("eager_plugin.c", "plugin.so", *flags, *linked_to(library))


def stuck_library():
    return build_library("stuck_constructor.c", "libstuck.so")


def test_a_constructor_may_wait_for_the_thread_that_makes_the_first_watched_call(job):
    host = (*Island(job).enter, build("plugin_host.c"), eager_plugin("-DIN_CONSTRUCTOR"))
    assert run_both_ways(job, *host, "ends", limit=20).stdout == "results 0 0 0 0 0\n"
    assert job.report()["calls"]["cuMemHostRegister_v2"]["count"] == 1

    # No frame of the sleeping thread is a guess.
    assert job.run(*host, "stalls", **QUICK_ABORT).status == 124
    assert ("stalls", line_of("eager_plugin.c", "stalls here")) in frames_of(job.report(), 0)
    assert job.records("stack") and not [stack for stack in job.records("stack") if "~" in stack["frames"]]


@pytest.mark.parametrize(
    "when",
    ["-DIN_CONSTRUCTOR", "-DIN_DESTRUCTOR", "-DIN_DESTRUCTOR -DCLOSES_ANOTHER", "-DIN_DESTRUCTOR -DBESIDE_ANOTHER"],
)
def test_a_plugin_that_calls_from_inside_the_loader_can_be_unloaded_and_loaded_again(job, when):
    argv = (*Island(job).enter, build("reloading_host.c"), eager_plugin(*when.split()), 3)
    assert run_both_ways(job, *argv, limit=20).stdout == "results 0 0 0 0 0\n" * 3
    assert job.report()["calls"]["cuMemHostRegister_v2"]["count"] == 3


def test_a_call_that_two_private_libraries_define_gets_past_a_stuck_constructor(job):
    copies = [build_library("other_apis.c", f"libothers{n}.so", f"-DANSWER={n}") for n in (1, 2)]
    user = build_library("eager_plugin.c", "plugin.so", *linked_to(cuda_named_puppet()), *linked_to(copies[0]))
    script = f"""import ctypes, os, threading, time
run = ctypes.CDLL("{user}").call_each
ctypes.CDLL("{copies[1]}")
threading.Thread(target=ctypes.CDLL(None).dlopen, args=(b"{stuck_library()}", os.RTLD_NOW)).start()
while "libstuck" not in open("/proc/self/maps").read():
    time.sleep(0.01)
run(None)
os._exit(0)"""
    argv = (*Island(job).enter, sys.executable, "-c", script)
    assert run_both_ways(job, *argv, limit=30).stdout == "results 0 0 0 1 1\n"


@pytest.mark.parametrize("disable", ["off", "on"])
def test_a_child_forked_during_a_lookup_can_use_the_loader(job, disable):
    program = puppet("forking_lookups.c", "-Wl,--no-as-needed")
    assert run_both_ways(job, program, disable=disable).stdout == "300 healthy\n"


def test_a_plugin_may_look_up_a_watched_name_while_other_libraries_are_unloaded(job):
    plugin = build_library(
        "busy_loader.c", "plugin.so", "-DPLUGIN", "-Wl,--no-as-needed", *linked_to(cuda_named_puppet())
    )
    others = [shutil.copy(build("other_apis.c", "-shared", "-fPIC"), job.directory / f"{n}.so") for n in range(40)]
    assert run_both_ways(job, build("busy_loader.c"), "unloads_others", plugin, *others).status == 0


def test_the_first_watched_call_does_not_deadlock_with_a_thread_that_names_the_loaded_objects(job):
    assert run_both_ways(job, puppet("naming_objects.c"), limit=20).stdout == "result 0\n"
    assert {start["unwinder"] for start in job.records("start")} == {"libunwind"}


def test_nor_with_such_a_thread_of_a_library_that_binds_past_the_shim(job):
    """RTLD_DEEPBIND gives the library libc's own dl_iterate_phdr and pthread_create."""
    library = build_library("naming_objects.c", "libnaming.so", "-DLIBRARY")
    for starter, unwinder in (("program", "libunwind"), ("library", "glibc")):
        process = run_both_ways(job, puppet("naming_objects.c"), library, starter, limit=20)
        assert process.stdout == "result 0\n"
        assert [start["unwinder"] for start in job.records("start") if start["pid"] == process.pid] == [unwinder]


def calling_plugin(when, library, *flags, call="cuStreamSynchronize"):
    return build_library("unloading.c", "plugin.so", f"-DCALL={call}", f"-DWHEN={when}", *linked_to(library), *flags)


def test_the_unwinder_does_not_go_with_the_plugin_whose_destructor_made_the_first_watched_call(job):
    plugin = calling_plugin("destructor", puppet_library(), "-Wl,--no-as-needed", "-lgcc_s")
    host = puppet("unloading.c", "-Wl,--no-as-needed")
    assert run_both_ways(job, host, "a_call_fails", plugin, limit=20).stdout == "result 1\n"
    assert job.records("stack")


def test_a_library_that_takes_the_place_of_an_unloaded_one_is_not_called_for_it(job):
    others = [shutil.copy(build("other_apis.c", "-shared", "-fPIC"), job.directory / f"{n}.so") for n in range(4)]
    host = ("taskset", "-c", min(os.sched_getaffinity(0)), build("unloading.c"), "others_take_its_place")
    plugin = calling_plugin("destructor", cuda_named_puppet())
    assert run_both_ways(job, *host, plugin, *others, limit=60).stdout == "result 0\n"


def test_a_dlclose_at_exit_does_not_construct_a_library_again(job):
    library = build_library("unloading.c", "libtalker.so", "-DTALKER", PROGRAMS / "puppet.c")
    caller = calling_plugin("constructor", library, call="ucp_worker_progress")
    plugins = caller, build_library("unloading.c", "closer.so", "-DCLOSER")
    assert run_both_ways(job, build("unloading.c"), "exits", *plugins).stdout == "constructor\ndestructor\n"


def test_a_plugin_that_is_first_opened_at_exit_can_be_opened_again(job):
    argv = build("unloading.c"), "exits", build_library("unloading.c", "reloader.so", "-DRELOADER")
    plugin = calling_plugin("constructor", cuda_named_puppet())
    assert run_both_ways(job, *argv, env={"PLUGIN": plugin}).stdout == "result 0\n" * 2


def test_ucx_may_be_unloaded_at_exit_while_its_release_is_being_logged(job):
    ucx = build_library("passing_ucx.c", "libucp.so.0", "-DUCX", PROGRAMS / "puppet.c")
    plugin = build_library("passing_ucx.c", "plugin.so", "-DPOLLER", *linked_to(ucx))
    argv = build("unloading.c"), "exits", build_library("passing_ucx.c", "reloader.so")
    assert run_both_ways(job, *argv, env={"PLUGIN": plugin}, limit=30).stdout == "done\n"
