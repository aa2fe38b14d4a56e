"""Asks the shim for the calling thread's place, from threads and from code that reuses the addresses of freed code."""

import concurrent.futures
import ctypes
import json
import sys

site = ctypes.CDLL(sys.argv[1]).site
site.restype, site.argtypes = ctypes.c_char_p, [ctypes.c_long]


def ask():
    """Returns the shim's answer and the interpreter's for the caller, or None if the shim has none."""
    text, caller = site(2), sys._getframe(1)
    frame = text and sum(json.loads(text)["runs"], [])[1]
    return frame and ((frame["file"], frame["line"]), (caller.f_code.co_filename, caller.f_lineno))


def made(number):
    return eval(compile("\n" * (number % 7) + "ask()", f"<made{number // 7}>", "eval"))


answers = [ask()]
answers += [ask(), concurrent.futures.ThreadPoolExecutor().submit(ask).result()]
answers += [made(number) for number in range(3000)]
assert all(ours == theirs for ours, theirs in filter(None, answers))
assert all(answers[:2048]) and not any(answers[2048:])
