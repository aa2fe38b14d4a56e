"""Asks the shim's reader and the interpreter for the line of every instruction of some large modules."""

import argparse
import asyncio.base_events
import ctypes
import inspect
import sys
import types

ours, theirs = ctypes.CDLL(sys.argv[1]).line_at, ctypes.pythonapi.PyCode_Addr2Line
ours.argtypes = theirs.argtypes = [ctypes.py_object, ctypes.c_int]
LONG_JUMPS = "x = f(1," + "\n" * 70000 + "2)\nwhile x:\n x = [" + "x," * 400 + "\n" * 300 + "]\n"


def check(code):
    for offset in range(0, len(code.co_code), 2):
        assert ours(code, offset) == max(theirs(code, offset), 0), (code, offset)
    return len(code.co_code) // 2 + sum(check(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))


sources = [inspect.getsource(argparse), inspect.getsource(asyncio.base_events), LONG_JUMPS]
print(sum(check(compile(source, "source", "exec")) for source in sources))
assert ours("not code, but long enough to be read as if it were" * 9, 0) == -1
