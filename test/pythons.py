"""The interpreters that the Python tests run on. `make check-python` names all seven in PYTHONS."""

import os
import subprocess
import sys

import pytest
from harness import conda_prefix

# The oldest, the newest, and the system's, which on Debian is linked statically and stripped.
NAMES = os.environ.get("PYTHONS", f"python3.8 {sys.executable} python3.14").split()
on_each = pytest.mark.parametrize("name", NAMES)


def interpreter(name):
    """Returns the program that a path or the name of a conda environment stands for."""
    return name if "/" in name else conda_prefix(name) / "bin/python"


def headers_of(name):
    """Returns the flags that compile a program against an interpreter's own headers."""
    code = "import sysconfig; print(sysconfig.get_path('include'))"
    return ["-isystem", subprocess.check_output([interpreter(name), "-c", code], text=True, timeout=60).strip()]
