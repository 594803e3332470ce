"""What was built against the first headers, which tests/samples/abi-1 keeps, goes on working."""

import ctypes
import json
import re
from pathlib import Path

from support import BUILD, HERE, MPIRUN, SOURCE, WITH_LIBRARY, events_in, run, run_selector_engine

FROZEN = HERE.parent / "samples/abi-1"
HEADERS = ("drafter", "events", "probe", "selector", "timer")
INCLUDES = "".join(f"#include <lockstep/{name}.h>\n" for name in HEADERS)


def frozen_declarations():
    text = "".join((FROZEN / f"lockstep/{name}.h").read_text() for name in HEADERS)
    return re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)


def frozen_members():
    """Each struct's name with a member's declaration and name."""
    for struct, body in re.findall(r"struct (\w+) \{(.*?)\}", frozen_declarations(), re.DOTALL):
        for member in body.split(";")[:-1]:
            name = re.search(r"\(\*(\w+)\)", member) or re.search(r"(\w+)(?:\[\w+\])?$", member)
            yield struct, member, name[1]


def values_under(include_folder, facts):
    prints = "".join(f'printf("%ld ", (long)({fact}));\n' for fact in facts)
    Path("facts.c").write_text(f"{INCLUDES}#include <stdio.h>\nint main() {{\n{prints}}}")
    run("cc", f"-I{include_folder}", "facts.c", "-o", "facts")
    return dict(zip(facts, run("./facts").out.split(), strict=True))


def build_old(name, *flags, compiler="mpicc"):
    run(compiler, f"-I{FROZEN}", "-Wall", "-Werror", FROZEN / f"{name}.c", "-o", name, *flags)
    return f"./{name}"


def test_every_c_header_has_a_frozen_copy():
    installed = {file.name for file in (SOURCE / "include/lockstep").glob("*.h")}
    assert installed == {file.name for file in HERE.parent.glob("samples/abi-*/lockstep/*.h")}


def test_todays_headers_keep_the_first_layouts_and_constants():
    members = list(frozen_members())
    facts = [f"offsetof({struct}, {name})" for struct, _, name in members]
    facts += [f"sizeof((({struct}*)0)->{name})" for struct, _, name in members]
    for body in re.findall(r"enum \w* ?\{(.*?)\}", frozen_declarations(), re.DOTALL):
        facts += re.findall(r"LOCKSTEP_\w+", body)
    facts += ["LOCKSTEP_MAX_AXES", "LOCKSTEP_SELECTOR_SUPPORT", "LOCKSTEP_ABI_VERSION"]
    sizes = {f"sizeof({struct})" for struct, _, _ in members}
    facts = sorted({*facts, *sizes})
    assert {"offsetof(lockstep_drafter, unload)", "LOCKSTEP_STICKY_INVALID"} < set(facts)

    first, today = values_under(FROZEN, facts), values_under(SOURCE / "include", facts)
    if today.pop("LOCKSTEP_ABI_VERSION") != first.pop("LOCKSTEP_ABI_VERSION"):
        # Only a new version lets structs grow, and never those that are copied whole.
        copied = {f"sizeof(lockstep_{name})" for name in ("shape", "phase", "selector_address")}
        for size in sizes - copied:
            assert int(today.pop(size)) >= int(first.pop(size)), size
    assert today == first


def test_the_first_functions_and_members_keep_their_types():
    text = frozen_declarations()
    functions = re.findall(r"^(\w[\w *]* (lockstep_\w+)\([^;{]*\);)", text, re.MULTILINE)
    assert len(functions) == 34
    # C refuses a second declaration that differs from the first.
    again = [declaration for declaration, _ in functions]
    again += re.findall(r"^typedef [^;{]*\(\*[^;]*;", text, re.MULTILINE)
    for struct, member, name in frozen_members():
        alias = f"{struct}_{name}_as_it_was"
        again.append("typedef " + re.sub(rf"\b{name}\b", alias, member, count=1) + ";")
        again.append(f"typedef __typeof__((({struct}*)0)->{name}) {alias};")
    Path("again.c").write_text(INCLUDES + "\n".join(again))
    run("cc", f"-I{SOURCE}/include", "-std=c11", "-fsyntax-only", "again.c")

    for _, name in functions:
        library = "lockstep_selector" if name.startswith("lockstep_selector") else "lockstep"
        assert hasattr(ctypes.CDLL(str(BUILD / f"lib/lib{library}.so.1")), name), name


def test_an_old_engine_still_probes():
    engine = build_old("mpi_engine", *WITH_LIBRARY)
    assert "round 70" in run(*MPIRUN, engine, "bug", expect=1).out


def test_an_old_engine_still_selects():
    engine = build_old("selector_engine", *WITH_LIBRARY[:2], "-llockstep_selector")
    run_selector_engine(*MPIRUN, engine, "host")


def test_an_old_engine_still_records_and_a_newer_one_is_refused():
    engine = build_old("recording_engine", *WITH_LIBRARY, compiler="cc")
    refusals = run(engine, 99, expect=2).out
    for part in ("events", "timer", "probe"):
        assert re.search(rf"^{part}: .*ABI version is 99, and this", refusals, re.MULTILINE)

    Path("profile.marker").write_text("old:b3\n")
    run(engine)
    begin, end = events_in("run", event="round", run_id="old", stage="decode", rank=1)
    assert (begin["mark"], end["mark"]) == ("BEGIN", "END")
    assert begin["metadata"] == {"rows": 3, "share": 0.5, "model": "small"}
    row = json.loads(Path("run/rank1.jsonl").read_text())
    assert (row["cell"], row["batch"], row["failed"]) == ("old:b3", 3, False)
