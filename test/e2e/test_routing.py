"""dlsym, dlvsym and cuGetProcAddress lead to the wrappers, and otherwise mean what they did."""

import re
import sys

import cuda_support as cuda
import pytest
from harness import LIBRARY, build, build_library, linked_to
from machines import MACHINES, NATIVE, other_build

SHIM = "libhangtrap.so"
WATCHED = ["cuInit", "cudaHostRegister", "ibv_reg_mr", "ibv_reg_mr@IBVERBS_1.1", "ucp_worker_progress"]
WATCHED += ["MPI_Init", "PMPI_Barrier"]
TIMED = [name for name, _, _, role in cuda.ROWS if role not in ("SWITCH", "LOOKUP") and not name.startswith("cuda")]


def places(process):
    """Returns the file in which each lookup of the lookups program ended."""
    return re.findall(r": (\S+), ", process.stdout)


@pytest.fixture(params=MACHINES, ids=lambda machine: machine.name)
def machine(request):
    return request.param


@pytest.fixture(params=["-O0", "-O2"])
def level(request):
    return request.param


def compare_lookups(job, machine, level, *steps):
    """Checks that the shim changes nothing but some results' place. Returns the places without and with it."""
    program = build("lookups.c", level, **machine.options)
    plain, shimmed = (machine.run(job, program, *steps, shim=shim) for shim in (False, True))
    assert plain.status == shimmed.status == 0
    for before, after in zip(plain.stdout.splitlines(), shimmed.stdout.splitlines()):
        assert after == before or (after == re.sub(r": lib\S+,", f": {SHIM},", before))
    assert len(places(plain)) == len(places(shimmed)) > 0
    return places(plain), places(shimmed)


def plugin(machine, level, *libraries):
    flags = ("-DPLUGIN", level, "-Wl,--no-as-needed", *libraries)
    return build_library("lookups.c", "libplugin.so", *flags, **machine.options)


def test_a_watched_name_that_no_library_defines_gives_null(job, machine, level):
    steps = [f"{scope}={name}" for name in WATCHED for scope in ("default", "next", "program", "library")]
    steps += [f"plugin:{scope}={name}" for name in WATCHED for scope in ("default", "next")]
    _, shimmed = compare_lookups(job, machine, level, f"local={plugin(machine, level)}", *steps)
    assert set(shimmed) == {"nothing"}
    assert not job.logs.exists()


def test_a_local_library_is_seen_only_through_its_handle(job, machine, level):
    steps = [f"{scope}=cuInit" for scope in ("default", "next", "program", "library")]
    _, shimmed = compare_lookups(job, machine, level, f"local={cuda.driver(**machine.options)}", *steps, "call=")
    assert shimmed == ["nothing", "nothing", "nothing", SHIM]
    assert cuda.counts(job) == {"cuInit": [1, 0]}


def test_a_global_library_is_seen_through_every_scope(job, machine, level):
    steps = [step for scope in ("default", "next", "program", "library") for step in (f"{scope}=cuInit", "call=")]
    compare_lookups(job, machine, level, f"global={cuda.driver(**machine.options)}", *steps)
    assert cuda.counts(job) == {"cuInit": [4, 0]}


def test_a_plugin_looks_up_in_its_own_scope(job, machine, level):
    library = plugin(machine, level, *linked_to(cuda.driver(**machine.options)))
    scopes = ("plugin:default", "plugin:next", "default")
    steps = [f"{scope}={name}" for name in ("cuInit", "cuCtxGetDevice") for scope in scopes]
    _, shimmed = compare_lookups(job, machine, level, f"local={library}", *steps)
    assert shimmed == [SHIM, "libcuda.so.1", "nothing", "libcuda.so.1", "libcuda.so.1", "nothing"]


def test_a_plugin_sees_the_other_dependencies_of_what_loaded_it(job, machine, level):
    needs = (*linked_to(cuda.driver(**machine.options)), *linked_to(plugin(machine, level)))
    root = build_library("lookups.c", "libroot.so", "-Wl,--no-as-needed", *needs, **machine.options)
    steps = ("plugin:default=cuInit", "plugin:call=", "plugin:next=cuInit")
    assert compare_lookups(job, machine, level, f"local={root}", *steps)[1] == [SHIM, "nothing"]


def test_lookups_in_libc_are_left_alone(job, machine, level):
    steps = ("local=libc.so.6", "library=sigaction", "library=strlen", "next=malloc", "library=dlsym")
    assert set(compare_lookups(job, machine, level, *steps)[1]) == {"libc.so.6"}


@pytest.mark.parametrize(
    ("library", "names"),
    [
        ("libibverbs.so.1", ["ibv_reg_mr", "ibv_reg_mr@IBVERBS_1.1", "ibv_reg_mr_iova2@IBVERBS_1.8"]),
        ("libucp.so.0", ["ucp_worker_progress"]),
        ("libmpi.so.40", ["MPI_Barrier", "PMPI_Barrier"]),
        ("libmpich.so.12", ["MPI_Barrier", "PMPI_Barrier"]),
    ],
)
def test_handles_of_the_real_libraries_give_wrappers(job, library, names):
    steps = [f"library={name}" for name in (*names, f"{names[0]}@NO_SUCH_VERSION")]
    _, shimmed = compare_lookups(job, NATIVE, "-O2", f"local={library}", *steps)
    assert shimmed == [SHIM] * len(names) + ["nothing"]


def test_a_second_driver_is_passed_through_untouched(job):
    drivers = [cuda.driver(), cuda.driver("libcuda-other.so")]
    steps = [step for driver in drivers for step in (f"local={driver}", "library=cuInit", "call=")]
    assert compare_lookups(job, NATIVE, "-O2", *steps)[1] == [SHIM, "libcuda-other.so"]


def test_a_renamed_local_library_is_found(job):
    libraries = (*linked_to(cuda.driver("libcuda-1a2b3c.so")), *linked_to(cuda.runtime()))
    user = build_library("cuda_steps.c", "libuser.so", *libraries)
    script = f"import ctypes; ctypes.CDLL('{user}').main(2, (ctypes.c_char_p * 2)(b'', b'init'))"
    assert cuda.results(job.run(sys.executable, "-c", script), "init") == [0]
    assert cuda.counts(job) == {"cuInit": [1, 0]}


def test_disabled_it_routes_nothing_and_still_hides_its_exports(job):
    steps = ("default=cuInit", f"local={cuda.driver()}", "library=cuInit")
    assert places(job.run(build("lookups.c", "-O2"), *steps, disable="on")) == ["nothing", "libcuda.so.1"]


def requests_for(names):
    """Returns requests that make cuGetProcAddress give each of these variants that it can give."""
    for name in names:
        base, version, per_thread = re.fullmatch(r"(\w+?)(_v\d)?(_pt[sd][zs])?", name).groups()
        if version in (None, "_v2"):
            yield name, f"{base}:{13000 if version else 3000}:{2 if per_thread else 0}"


@pytest.mark.parametrize("route", ["linked", "dlsym", "getproc", "getproc1", "getproc-self"])
def test_each_call_is_counted_and_reaches_its_own_function_with_its_arguments(job, machine, route):
    wanted = dict(requests_for(TIMED)) if route.startswith("getproc") else {name: name for name in TIMED}
    libraries = (*linked_to(cuda.driver(**machine.options)), *linked_to(cuda.runtime(**machine.options)))
    program = build("cuda_every_call.c", *libraries, **machine.options)
    plain, shimmed = (
        machine.run(job, program, route, *wanted.values(), shim=shim, env={"FAKE_CUDA_TRACE": 1})
        for shim in (False, True)
    )
    assert plain.status == shimmed.status == 0
    assert [line.split()[0] for line in plain.stdout.splitlines()] == list(wanted)
    assert shimmed.stdout == plain.stdout
    assert cuda.counts(job) == {name: [1, 0] for name in wanted}


@pytest.mark.parametrize("how", ["-DBY_NEXT", "-DBY_HANDLE"])
@pytest.mark.parametrize("shim_first", [True, False])
def test_a_second_preloaded_library_works_in_either_order(job, machine, level, how, shim_first):
    other = build_library("interposer.c", "libinterposer.so", how, level, **machine.options)
    order = (machine.library, other)[:: 1 if shim_first else -1]
    process = machine.run(job, cuda.steps(**machine.options), "sync", env={"LD_PRELOAD": "{}:{}".format(*order)})
    alone = machine.run(job, cuda.steps(**machine.options), "sync", env={"LD_PRELOAD": other})
    assert process.stdout == alone.stdout == "interposed, next is there\nsync 0\n"
    assert cuda.counts(job)["cuCtxSynchronize"][0] >= 1


@pytest.mark.parametrize("shim_first", [True, False])
def test_a_second_preloaded_library_learns_that_there_is_no_driver(job, shim_first):
    order = (LIBRARY, build_library("interposer.c", "libinterposer.so"))[:: 1 if shim_first else -1]
    steps = ("default=cuCtxSynchronize", "call=")
    process = job.run(build("lookups.c", "-O2"), *steps, env={"LD_PRELOAD": "{}:{}".format(*order)})
    assert process.stdout.startswith("interposed, next is missing\n")


def test_the_shim_routes_alike_when_built_without_optimization(job):
    shim = other_build("unoptimized", "CFLAGS=-O0")
    library = plugin(NATIVE, "-O2", *linked_to(cuda.driver()))
    steps = (f"local={library}", "plugin:next=cuCtxGetDevice", "default=cuInit", "library=cuInit", "call=")
    process = job.run(build("lookups.c", "-O2"), *steps, env={"LD_PRELOAD": shim})
    assert places(process) == ["libcuda.so.1", "nothing", SHIM]
    assert cuda.counts(job) == {"cuInit": [1, 0]}


def test_a_thread_stuck_in_the_loader_blocks_no_later_first_call(job):
    library = build_library("stuck_loader.c", "libstuck.so", "-DPLUGIN")
    program = build("stuck_loader.c", "-rdynamic", "-Wl,-z,now", *linked_to(cuda.driver()))
    assert job.run(program, library, limit=30).stdout == "0 1\n"
    assert [record["code"] for record in job.records("failure")] == [1]


def test_each_of_two_runtimes_gets_its_own_callers(job):
    users = [
        build_library(
            "cuda_steps.c", f"libuser{n}.so", *linked_to(cuda.runtime(f"libcudart.so.{n}")), *linked_to(cuda.driver())
        )
        for n in (12, 13)
    ]
    script = f"""import ctypes
for user in [ctypes.CDLL(path) for path in {list(map(str, users))}]:
    user.main(4, (ctypes.c_char_p * 4)(b"", b"read_only", b"runtime_register", b"last_error"))"""
    assert cuda.results(job.run(sys.executable, "-c", script), "last_error") == [1, 1]
    assert cuda.counts(job)["cudaHostRegister"] == [2, 2]
