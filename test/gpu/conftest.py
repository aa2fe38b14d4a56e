"""Every test here needs a GPU."""

import functools
import shutil
import subprocess

import pytest


@functools.cache
def has_gpu():
    tool = shutil.which("nvidia-smi")
    return bool(tool) and "GPU 0" in subprocess.run([tool, "-L"], capture_output=True, text=True, timeout=60).stdout


@pytest.fixture(autouse=True)
def gpu():
    if not has_gpu():
        pytest.skip("no NVIDIA GPU")
