"""Compiles what the tests need, once for all workers, and again when anything that it was made from changes."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shlex
import subprocess


class BuildError(Exception):
    pass


@contextlib.contextmanager
def locked(directory):
    """Keeps other workers out of a directory of build products."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def run_tool(command, directory, limit=900):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    command = [str(word) for word in command]
    # Linux shares the cores between sessions, and each spinning job has one.
    options = {"capture_output": True, "text": True, "timeout": limit, "start_new_session": True}
    done = subprocess.run(command, cwd=directory, env=environment, **options)
    if done.returncode:
        raise BuildError(f"$ {shlex.join(command)}\n{done.stdout}{done.stderr}")
    return done.stdout


def _stamp(path):
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return [status.st_mtime_ns, status.st_size]


def _named_files(command):
    """Sources, libraries and linker scripts: each file that the command names by its full path."""
    return {part for word in command[1:] for part in [word, *re.split("[=,]", word)] if os.path.isfile(part)}


def _compile(command, output):
    """Returns the files that the sources included."""
    directory, command = output.parent, [*command, "-o", output]
    if any(word.endswith((".f", ".f90")) for word in command[:-1]):  # gfortran lists only what it preprocesses
        rules = run_tool(command, directory)
    elif "-c" in command:  # ccache needs the rules in a file
        run_tool([*command, "-MMD", "-MF", "rules.d"], directory)
        rules = (directory / "rules.d").read_text()
    else:  # in a file, each source's rule would replace the last one's
        rules = run_tool([*command, "-MMD", "-MF", "/dev/stdout"], directory)
    words = re.findall(r"(?:\\.|\S)+", re.sub(r"(?m)^.*?:( |$)", "", rules.replace("\\\n", " ")))
    return {str(directory / re.sub(r"\\(.)", r"\1", word).replace("$$", "$")) for word in words}


def compiled(command, cache, name):
    """Returns the path of what a compiler's `command`, which has no -o, makes."""
    command = [str(word) for word in command]
    directory = cache / hashlib.sha256(repr((command, name)).encode()).hexdigest()[:12]
    output, partial, record = directory / name, directory / "partial", directory / "inputs.json"
    with locked(directory):
        with contextlib.suppress(OSError, ValueError):
            if output.exists() and all(_stamp(path) == stamp for path, stamp in json.loads(record.read_text()).items()):
                return output
        stamps = {path: _stamp(path) for path in _named_files(command)}
        included = _compile(command, partial)
        partial.rename(output)
        record.write_text(json.dumps({path: _stamp(path) for path in included} | stamps))
    return output
