"""The architectures that tests run on: this machine's, and aarch64 under QEMU."""

import functools
import os

from builder import locked, run_tool
from harness import BUILD, LIBRARY, ROOT


@functools.cache
def other_build(name, *variables):
    """Builds the shim with other make variables, and returns its path."""
    with locked(BUILD / name):
        run_tool(["make", "-s", "-j2", "shim", f"BUILD={BUILD / name}", "WERROR=-Werror", *variables], ROOT)
    return BUILD / name / "lib/libhangtrap.so"


class Native:
    name = "native"
    options = {}  # for harness.build
    library = LIBRARY

    def run(self, job, *argv, **options):
        return job.run(*argv, **options)


class Emulated:
    name = "aarch64"
    options = {"compiler": "aarch64-linux-gnu-gcc"}

    @property
    def library(self):
        return other_build(self.name, f"CC={self.options['compiler']}", "CFLAGS=-O2")

    def run(self, job, *argv, shim=True, env=None, **options):
        """Preloads into the emulated program, not into the emulator."""
        env = dict(env or {})
        preload = env.pop("LD_PRELOAD", self.library if shim else "")
        emulator = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={preload}")
        return job.run(*emulator, *argv, shim=False, env=env, **options)


NATIVE = Native()
MACHINES = [NATIVE] if os.uname().machine == "aarch64" else [NATIVE, Emulated()]
