"""The manual says what the code does."""

import re

import pytest
from harness import ROOT, build

pytestmark = pytest.mark.quick


def test_the_manual_lists_exactly_the_settings_of_the_table_with_their_defaults(job):
    source = (ROOT / "man/hangtrap.7").read_text()
    documented = dict(re.findall(r'^\.BR (HANGTRAP_\w+) " \(default: (.*)\)"$', source, re.MULTILINE))
    listing = job.run(build("list_settings.c", ROOT / "common/settings.c", ROOT / "common/text.c"), shim=False)
    assert documented == dict(line.split("=") for line in listing.stdout.splitlines())


def test_every_record_type_that_the_shim_writes_is_described():
    sources = "".join(path.read_text() for path in (ROOT / "shim").rglob("*.c"))
    written = set(re.findall(r'ht_log_begin(?:_definition)?\(&?\w+, "(\w+)"\)', sources))
    described = set(re.findall(r"^\.BR? (\w+)", (ROOT / "man/hangtrap-log.5").read_text(), re.MULTILINE))
    assert "snapshot" in written and written <= described
