"""Objects and test programs are rebuilt when something that they were made from changes, and only then."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from builder import BuildError, compiled, run_tool
from harness import ROOT


@pytest.fixture
def sources(tmp_path):
    """A program that prints one digit from each kind of input."""
    files = {
        "main.c": '#include <stdio.h>\n#include "a b.h"\nint other(void), linked(void);\n'
        'int main(void) { printf("%d%d%d", HEADER, other(), linked()); }\n',
        "a b.h": "#define HEADER 1\n",
        "other.c": '#include "other.def"\nint other(void) { return TABLE; }\n',
        "other.def": "#define TABLE 1\n",
        "linked.c": "int linked(void) { return 1; }\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def program_of(sources):
    linked = compiled(["gcc", "-c", sources / "linked.c"], sources / "cache", "linked.o")
    return compiled(["gcc", sources / "main.c", sources / "other.c", linked], sources / "cache", "program")


def test_a_test_program_follows_all_that_it_includes_and_links(sources):
    assert subprocess.check_output(program_of(sources)) == b"111"
    for name, expected in [("a b.h", b"211"), ("other.def", b"221"), ("linked.c", b"222")]:
        (sources / name).write_text((sources / name).read_text().replace("1", "2"))
        assert subprocess.check_output(program_of(sources)) == expected

    (sources / "other.def").unlink()
    for _ in range(2):
        with pytest.raises(BuildError, match="other.def"):
            program_of(sources)


def test_workers_that_want_one_program_at_once_build_it_once(sources):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: program_of(sources).stat().st_ino, range(4)))) == 1


def test_make_follows_headers_flags_and_removed_sources(tmp_path):
    """The real Makefile, on a tree of two small files."""
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "shim").mkdir()
    files = {"exports.map": "{ local: *; };", "a.h": "", "a.c": '#include "shim/a.h"\nint a;', "b.c": "int b;"}
    for name, text in files.items():
        (tmp_path / "shim" / name).write_text(text + "\n")

    def made(*variables):
        commands = run_tool(["make", "--no-print-directory", "shim", *variables], tmp_path).splitlines()
        return sorted(line.rpartition("/")[2] for line in commands if " -o " in line)

    everything = ["a.c.o", "b.c.o", "libhangtrap.so"]
    assert (made(), made()) == (everything, [])
    (tmp_path / "shim/a.h").write_text("extern int a;\n")
    assert made(f"BUILD={tmp_path}/build") == ["a.c.o", "libhangtrap.so"]
    assert made("LDFLAGS=-Wl,-O1") == made() == ["libhangtrap.so"]
    for flag in ("CFLAGS=-O0", "CPPFLAGS=-DWORDS='\"a, b\"'", "CC=gcc -pipe"):
        assert (made(flag), made(flag), made()) == (everything, [], everything)
    (tmp_path / "shim/b.c").unlink()
    assert made() == ["libhangtrap.so"]
