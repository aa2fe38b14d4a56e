"""The kept logs of format 1 give the answers that release 0.1.0 gave."""

import json

import pytest
from made_logs import KEPT, copy_kept

ANSWERS = KEPT.with_suffix(".json")


def answers(job, name):
    """Returns what a script would act on. No binary matches the spoilt build IDs, so no machine names a frame."""
    events = copy_kept(job, name) / "node1.jsonl"
    events.write_text(events.read_text().replace('"build_id":"', '"build_id":"00'))
    report = job.report(events.parent)
    keys = "id", "ranks", "confidence", "recovered", "summary"
    findings = [{key: finding[key] for key in keys} for finding in report["findings"]]
    groups = [
        {key: group[key] for key in ("ranks", "threads", "call")}
        | {"frames": " ".join(frame["function"] or frame["offset"] for frame in group["frames"])}
        for group in report["groups"]
    ]
    whole = {key: report[key] for key in ("job", "size", "hosts", "summary", "calls", "queues", "skipped")}
    return whole | {"findings": findings, "groups": groups}


@pytest.mark.parametrize("name", sorted(path.name for path in KEPT.iterdir()))
def test_the_answers_are_those_of_the_first_release(job, name):
    assert answers(job, name) == json.loads(ANSWERS.read_text())[name]
