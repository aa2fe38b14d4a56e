"""Builds each Check program of this directory, and shows each of its tests, in each build, as one item."""

import contextlib
import functools
import os
import re
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from builder import BuildError, compiled, run_tool
from harness import BUILD, C_FLAGS, ROOT, Job

BUILDS = {
    "plain": ["-O2"],
    "asan-ubsan": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-omit-frame-pointer"],
    # TSan does not model bare fences, and GCC warns of each one.
    "tsan": ["-fsanitize=thread", "-Wno-tsan"],
}


class Failure(Exception):
    pass


def linked_by(source):
    """Returns the files and the flags that the program's "Links:" comment lists."""
    comment = re.search(r"Links:(.*?)\*/", source.read_text(), re.DOTALL)
    words = [word for word in comment[1].split() if word != "*"] if comment else []
    paths = [ROOT / word for word in words if not word.startswith("-")]
    files = [file for path in paths for file in (sorted(path.glob("*.c")) if path.is_dir() else [path])]
    return list(dict.fromkeys(files)), [word for word in words if word.startswith("-")]


def compile_program(source, build):
    """Each file is compiled by itself, so that programs share the objects."""
    files, flags = linked_by(source)
    libraries = [flag for flag in flags if flag.startswith(("-l", "-L", "-Wl,"))]
    gcc = ["gcc", *C_FLAGS, '-DHT_VERSION="test"', *BUILDS[build], *(flag for flag in flags if flag not in libraries)]
    cache = BUILD / "test/unit"
    objects = [compiled([*gcc, "-c", file], cache, f"{file.stem}.o") for file in files]
    check = run_tool(["pkg-config", "--cflags", "--libs", "check"], ROOT).split()
    return compiled([*gcc, source, *objects, *libraries, *check], cache, f"{source.stem}-{build}")


@functools.cache
def results_of(source, build):
    """Returns Check's results as (test, result, message), and all that the program or the compiler printed."""
    try:
        program = compile_program(source, build)
    except BuildError as failure:
        return [], str(failure)
    with tempfile.TemporaryDirectory() as directory, contextlib.closing(Job(Path(directory))) as job:
        log = job.directory / "check.xml"
        environment = {"CK_XML_LOG_FILE_NAME": log, "CK_DEFAULT_TIMEOUT": 120, "TSAN_OPTIONS": "halt_on_error=1"}
        # Older sanitizer runtimes cannot start under the wider address randomization of newer kernels.
        process = job.run("setarch", os.uname().machine, "-R", program, shim=False, env=environment, limit=600)
        tests = ElementTree.parse(log).findall(".//{*}test") if log.exists() else []
        results = [
            (test.findtext("{*}id"), test.get("result"), f"{test.findtext('{*}fn')}: {test.findtext('{*}message')}")
            for test in tests
        ]
        return results, process.stderr


class CheckTest(pytest.Item):
    def __init__(self, *, test, build, **options):
        super().__init__(**options)
        self.test, self.build = test, build

    def runtest(self):
        results, printed = results_of(self.path, self.build)
        mine = [(result, message) for test, result, message in results if test == self.test]
        problems = [message for result, message in mine if result != "success"]
        if problems or not mine:
            raise Failure("\n".join([*(problems or [f"{self.test} did not run"]), printed]))

    def repr_failure(self, excinfo):
        return str(excinfo.value) if excinfo.errisinstance(Failure) else super().repr_failure(excinfo)

    def reportinfo(self):
        return self.path, 0, self.name


class CheckProgram(pytest.File):
    def collect(self):
        source = self.path.read_text()
        tests = re.findall(r"^START_TEST\((\w+)\)", source, re.MULTILINE)
        for build in [build for build in BUILDS if build != "tsan" or "pthread_create" in source]:
            for test in tests:
                item = CheckTest.from_parent(self, name=f"{test}[{build}]", test=test, build=build)
                item.add_marker(pytest.mark.xdist_group(f"{self.path.stem}-{build}"))  # one run gives all results
                if build == "plain":
                    item.add_marker(pytest.mark.quick)
                yield item


def pytest_collect_file(parent, file_path):
    return CheckProgram.from_parent(parent, path=file_path) if file_path.suffix == ".c" else None
