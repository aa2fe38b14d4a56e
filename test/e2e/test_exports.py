"""What the library shows the loader. Each export takes a name away from every program that it is preloaded into."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import C_FLAGS, LIBRARY, PROGRAMS, ROOT

pytestmark = pytest.mark.quick

NOT_IN_THE_TABLE = """
    __asan_default_options __tsan_default_suppressions dl_iterate_phdr
    __cxa_finalize dlopen dlsym dlvsym pthread_create process_vm_readv process_vm_writev fflush
    sigaction sigaltstack siginterrupt signal sysv_signal __sysv_signal
    _exit _Exit quick_exit execl execle execlp execv execve execvp execvpe fexecve
    ibv_open_device@@IBVERBS_1.1 ibv_import_device@@IBVERBS_1.10
""".split()


def rows(api):
    text = (ROOT / f"shim/api/{api}/calls.def").read_text()
    return [[column.strip(' "') for column in row.split(",")] for row in re.findall(r"(?m)^HT_CALL\(([^()]*)", text)]


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports_of(library):
    symbols = [line.split()[1:] for line in output_of("nm", "-D", "--defined-only", library).splitlines()]
    return {name for kind, name in symbols if kind != "A"}  # those are the names of versions


def versioned_verbs():
    return {f"{name}@@{version}" for name, _, _, version, *_ in rows("verbs") if version}


def test_the_exports_are_exactly_the_watched_calls_and_these():
    expected = {*NOT_IN_THE_TABLE, *versioned_verbs(), *(row[0] for row in rows("cuda") + rows("nccl") + rows("ucx"))}
    for name, _, _, _, _, large, *_ in rows("mpi"):
        expected |= {prefix + name + suffix for prefix in ("", "P") for suffix in ("", "_c")[: 1 + int(large)]}
    assert exports_of(LIBRARY) == expected


def test_verbs_wrappers_have_the_versions_of_the_real_library():
    real = exports_of(output_of("gcc", "-print-file-name=libibverbs.so").strip())
    names = {symbol.partition("@")[0] for symbol in real}
    ours = {symbol for symbol in exports_of(LIBRARY) if symbol.partition("@")[0] in names}
    assert len(ours) >= 6 and ours <= real


def test_the_library_needs_libc_alone():
    needed = set(re.findall(r"\(NEEDED\).*\[(.*?)\.so", output_of("readelf", "-d", LIBRARY)))
    parts_of_libc = {"libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}
    assert needed - parts_of_libc == {"libc"}


def compiles(source, *flags):
    result = subprocess.run(["gcc", *C_FLAGS, "-fsyntax-only", PROGRAMS / source, *flags], capture_output=True)
    print(result.stderr.decode())
    return result.returncode == 0


def test_verbs_wrappers_have_the_types_of_the_real_header():
    newest = "ibv_reg_mr_ex" in Path("/usr/include/infiniband/verbs.h").read_text()
    assert compiles("abi_verbs.c", *["-DHAVE_REG_MR_EX"] * newest)


def test_ucx_wrappers_have_the_types_of_the_real_header():
    assert compiles("abi_ucx.c")
