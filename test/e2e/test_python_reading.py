"""The shim reads each Python's structures rightly, also while they change, or else not at all."""

import collections
import os
import re

import pytest
from harness import PROGRAMS, ROOT, build, build_library, wait_for
from pythons import headers_of, interpreter, on_each

CHURN = PROGRAMS / "python/churn.py"
DUMPS = int(os.environ.get("DUMPS", 12))


def reader():
    """What the library does not use of the shim is left out, and so needs no stand-in."""
    others = ["shim/base/peek.c", "shim/base/json.c", "shim/base/system.c", "common/text.c"]
    sources = [*sorted(ROOT.glob("shim/stack/python*.c")), *(ROOT / path for path in others)]
    flags = ["-O2", "-fvisibility=hidden", "-ftls-model=initial-exec", "-ffunction-sections", "-Wl,--gc-sections"]
    return build_library("python_reader.c", "libreader.so", *flags, *sources)


@on_each
def test_the_offsets_are_those_of_the_interpreters_headers(job, name):
    process = job.run(build("python_layout.c", *headers_of(name)), shim=False)
    assert (process.stdout, process.status) == ("", 0)


@on_each
def test_every_instruction_has_the_line_that_the_interpreter_gives_it(job, name):
    process = job.run(interpreter(name), PROGRAMS / "python/every_line.py", reader(), shim=False)
    assert process.status == 0, process.stderr
    assert int(process.stdout) > 10000


@on_each
def test_a_thread_is_told_its_own_place_until_there_are_too_many(job, name):
    process = job.run(interpreter(name), PROGRAMS / "python/sites.py", reader(), shim=False)
    assert process.status == 0, process.stderr


def check_churn(frames):
    """Fails unless churn.py can have this stack. Returns how many frames are its own."""
    source = ["", *CHURN.read_text().splitlines()]
    own = [frame for frame in frames if frame["file"] == str(CHURN) or frame["file"].startswith("<made")]
    for callee, frame in zip([None, *own], own):
        function, line = frame["function"], frame["line"]
        if made := re.fullmatch(r"<made(\d+)>", frame["file"]):
            assert (function, line) in [(f"made{made[1]}", int(made[1]) + 2), (f"made{made[1]}", 1)] or (
                function == "<module>" and line <= 1
            ), frames
            text = "left("
        else:
            text = source[line]
            above = [re.match(r"def (\w+)|\w", earlier) for earlier in source[: line + 1]]
            owner = next((match[1] or "<module>" for match in reversed(above) if match), function)
            assert function == owner and not text.endswith("# never"), frames
        if callee:
            call = {"<module>": "exec("}.get(callee["function"], re.sub(r"made\d+", '"]', callee["function"]) + "(")
            assert call in text, frames
    return len(own)


def dump_once(log, name):
    """Asks as `hangtrap dump` does, which would also read the whole log. A stall's request may replace this one."""
    seen, draft = log.stat().st_size, log.with_name(".draft")

    def ask():
        draft.write_text(f"dump {name}\n")
        draft.rename(log.with_name("request"))
        with log.open("rb") as file:
            return f'"round":"{name}"'.encode() in os.pread(file.fileno(), 1 << 24, seen)

    wait_for(ask, "an answer")


@on_each
def test_threads_that_call_raise_and_exit_show_only_stacks_that_they_had(job, name):
    process = job.start(interpreter(name), CHURN, timeout="200ms").wait_for_output("started")
    (log,) = wait_for(lambda: list(job.logs.glob("*/*.jsonl")), "the log")
    for number in range(DUMPS):
        dump_once(log, f"d{number}")
    assert job.hangtrap("dump").status in (0, 1)
    assert process.status is None
    process.kill()

    own = {stack["id"]: check_churn(sum(stack["runs"], [])) for stack in job.records("python")}
    threads = [thread for snapshot in job.records("snapshot") for thread in snapshot["threads"]]
    counts = collections.Counter(
        (thread.get("how"), thread.get("python_unread", "python" in thread)) for thread in threads
    )
    print(f"{len(own)} different stacks; threads by how they were caught, and whether they have one: {counts}")
    assert sum(own.get(thread.get("python"), 0) > 0 for thread in threads) >= DUMPS / 2


@pytest.mark.parametrize(
    ("name", "reason"), [("python3.14t", "free-threaded")] + [("python3.7", "3.8 to 3.14")] * ("PYTHONS" in os.environ)
)
def test_another_python_gives_native_stacks_and_one_note(job, name, reason):
    process = job.start(interpreter(name), CHURN, timeout="200ms").wait_for_output("started")
    wait_for(lambda: job.records("start"), "the log")

    # A thread that sleeps now and then is not signalled, so a dump that finds it waiting for a core has no stack.
    wait_for(lambda: "_PyEval_EvalFrameDefault" in job.hangtrap("dump", "--all").stdout, "a stack", 60)
    process.kill()
    report = job.report()
    frames = [frame for group in report["groups"] for frame in group["frames"]]
    assert {frame["language"] for frame in frames} == {"native"}
    assert "_PyEval_EvalFrameDefault" in {frame["function"] for frame in frames}
    (note,) = [note for note in report["notes"] if "Python" in note]
    assert reason in note
