"""The layers of hangtrap-internals(7), read from the objects' symbols and the sources' includes."""

import graphlib
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT

pytestmark = pytest.mark.quick

# From the top down. A folder uses only those after it, and common/.
LAYERS = {
    "shim": ["start.c", "api", "signal", "watch", "pin", "stack", "log", "state", "elf", "base"],
    "tools/hangtrap": ["commands", "render", "rules", "waits", "symbols", "model", "base"],
}
each_part = pytest.mark.parametrize("part", LAYERS)


def files_of(part, *suffixes):
    paths = [path for top in (part, "common") for path in (ROOT / top).rglob("*") if path.suffix in suffixes]
    return sorted(path.relative_to(ROOT) for path in paths)


def symbol_uses(part):
    """Returns {(user, definer): symbol}. A wrapper's name means the real function to whoever calls it."""
    objects = {source: BUILD / "obj" / f"{source}.o" for source in files_of(part, ".c", ".S")}
    definers, wanted = {}, []
    for source, path in objects.items():
        if source.suffix == ".S" and not path.exists():
            continue  # another processor's
        listing = subprocess.run(["readelf", "-sW", path], capture_output=True, text=True, check=True).stdout
        for visibility, section, name in re.findall(r"(?:GLOBAL|WEAK) +(\w+) +(\w+) (\S+)", listing):
            if section == "UND":
                wanted.append((source, name))
            elif part != "shim" or visibility == "HIDDEN":
                definers[name] = source
    return {(user, definers[name]): name for user, name in wanted if name in definers}


def include_uses(part):
    return {
        (user, Path(name)): "#include"
        for user in files_of(part, ".c", ".h", ".S", ".def")
        for name in re.findall(r'(?m)^#include "(.*)"', (ROOT / user).read_text())
    }


def place_of(part, path):
    """Returns a file's depth below the top layer, and its API if it belongs to one."""
    if path.parts[0] == "common":
        return len(LAYERS[part]), None
    layer, *rest = path.relative_to(part).parts
    return LAYERS[part].index(layer), rest[0] if layer == "api" else None


def forbidden(part, uses):
    found = []
    for (user, used), what in uses.items():
        (user_depth, user_api), (used_depth, used_api) = place_of(part, user), place_of(part, used)
        if used_depth < user_depth or (used_depth == user_depth and user_api != used_api):
            found.append(f"{user} uses {used} ({what})")
    return found


def cycle_in(uses):
    sorter = graphlib.TopologicalSorter()
    for user, used in uses:
        sorter.add(str(user), str(used))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


@each_part
def test_no_use_runs_upward_or_between_two_apis(part):
    uses = symbol_uses(part)
    assert len(uses) > 100
    assert forbidden(part, include_uses(part) | uses) == []


@each_part
def test_no_files_form_a_cycle(part):
    assert cycle_in(symbol_uses(part)) == []


def test_the_checks_catch_what_they_are_for():
    log, watch = Path("shim/log/a.c"), Path("shim/watch/b.c")
    mpi, cuda = Path("shim/api/mpi/c.c"), Path("shim/api/cuda/d.c")
    assert forbidden("shim", {(watch, log): "down", (mpi, watch): "down", (log, Path("common/e.c")): "down"}) == []
    assert len(forbidden("shim", {(log, watch): "up", (mpi, cuda): "across", (Path("common/e.c"), log): "up"})) == 3
    assert len(cycle_in([(log, watch), (watch, mpi), (mpi, log)])) == 4


def test_no_code_of_the_shim_names_mpi_outside_its_folder():
    others = [path for path in (ROOT / "shim").rglob("*.[chS]") if path.parent.name != "mpi" and path.name != "start.c"]
    code = {path: re.sub(r"(?s)/\*.*?\*/", "", path.read_text()) for path in others}
    assert [path for path, text in code.items() if re.search(r"(?i)(?<![a-z])(lib|p)?mpi", text)] == []


def test_each_api_has_a_number_of_its_own():
    texts = [path.read_text() for path in (ROOT / "shim/api").rglob("*.[ch]")]
    numbers = [number for text in texts for number in re.findall(r"HT_FIRST_ID\((\d+)\)", text)]
    assert len(set(numbers)) == len(numbers) == len(list((ROOT / "shim/api").glob("*/calls.def")))
