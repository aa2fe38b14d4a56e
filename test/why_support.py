"""Stages a host for the Why rules, and reads their findings."""

import os

from harness import line_of

_MOUNT = 'while [ "$1" != -- ]; do mount $1 "$2" "$3" || exit 125; shift 3; done; shift; exec "$@"'


def with_mounts(*mounts, is_root=False):
    """Returns the start of a command that runs the rest in a private namespace, with (options, source, target)."""
    as_root = () if is_root or os.geteuid() == 0 else ("--map-root-user",)
    words = [word for mount in mounts for word in mount]
    return ["unshare", *as_root, "--mount", "sh", "-c", _MOUNT, "sh", *words, "--"]


def tree(job, target, files):
    """Returns a mount that replaces the directory `target` by one that holds `files`, a map of names to text."""
    root = job.directory / f"tree{len(list(job.directory.glob('tree*')))}"
    root.mkdir()
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return ("--bind", root, target)


def first_finding(job, expected, ranks):
    """Checks the first finding's id and ranks. Returns it, with all its words in `text`."""
    findings = job.report()["findings"]
    assert findings and (findings[0]["id"], findings[0]["ranks"]) == (expected, ranks), findings
    finding = findings[0]
    print(job.hangtrap("report").stdout)
    assert finding["evidence"] and finding["advice"]
    return finding | {"text": "\n".join([finding["summary"], *finding["evidence"], *finding["advice"]])}


def finding_ids(job):
    return [finding["id"] for finding in job.report()["findings"]]


def report_words(job):
    """Returns the text report on one line."""
    return " ".join(job.hangtrap("report").stdout.split())


def place(source, marker):
    """Returns "file:line" for the line of a test program that has `marker` as a comment."""
    return f"{source}:{line_of(source, f'/* {marker} */')}"
