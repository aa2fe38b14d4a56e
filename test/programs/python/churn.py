"""Threads that call, raise and exit without pause, through code that is made and freed. Each line that can be a
caller names its callee, and lines that end in "never" do not run. None of those ends a block, since before
3.10 Python itself gives such a line to the instructions that leave the block."""

import ctypes
import signal
import sys
import threading
import time

NEVER = len(sys.argv) > 9
SOURCE = "def made{0}():\n" + "{1}" + "    return left(2)\n"


def left(depth):
    if NEVER:
        print("left")  # never
    if depth:
        return right(depth - 1)
    return throw()


def right(depth):
    try:
        return left(depth)
    except KeyError:
        if NEVER:
            print("right")  # never
        return sum(count(3))


def throw():
    raise KeyError


def count(limit):
    for number in range(limit):
        if NEVER:
            print("count")  # never
        yield number


def make(number):
    """The function that is called made7 has its only statement 7 lines below the second."""
    space = {"left": left}
    exec(compile(SOURCE.format(number, "\n" * number), f"<made{number}>", "exec"), space)
    return space[f"made{number}"]()


def work(seconds):
    number, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        number += 1
        make(number % 50)
        for depth in range(1, 9):
            left(depth)


def main():
    """The shim stops a thread that runs alone by a signal, at any instruction. One that blocks signals runs on while
    it is read."""
    ctypes.CDLL("libmpich.so.12").MPI_Init(None, None)
    sys.setswitchinterval(0.001)
    print("started", flush=True)
    while True:
        for number in range(12):
            threading.Thread(target=work, args=(0.1 + number / 50,)).start()
            work(0.04)
        work(0.9)
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        work(0.3)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])


main()
