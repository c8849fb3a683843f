"""Turns what release 1 stored into today's records. Files are migrated as they are read, and never rewritten.

The tables here describe version 1, so they stay as they are when ops change. Version 1 packed some facts into
text, and this is the only place that takes such text apart.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from tiletune.system.records import Document

Dimensions = Mapping[str, Sequence[str]]  # by op

_SIZES = ("m", "n", "k", "batch")
_DIMENSIONS: Dimensions = {
    **dict.fromkeys(("gemm_universal", "gemm_preshuffle", "gemm_multi_d"), _SIZES[:3]),
    "reduce": _SIZES[:2],
}
_PROBLEM_KEYS = {"op", "dtype", "layout", *_SIZES, "alignment", "beta_zero", "epilogue"}
_INSTANCE_KEYS = {"name", "op", "dtype", "layout", "family", "parameters"}


def nested_records_from_1(document: Document) -> Document:
    """For a file in which only the problems, instances and results have changed, wherever they stand."""
    return {key: _converted(value) for key, value in document.items()}


def result_from_1(result: Document) -> Document:
    key, detail = result["problem"], result["detail"]
    cause = re.sub(r"\d+ of \d+ (elements are wrong).*", r"\1", re.sub(r"^on the probe .*?: ", "", detail))
    return result | {
        "problem": None if key in ("", "probe") else _problem_of_key(key),
        "cause": "" if cause == detail else cause,
        "trial": _converted(result["trial"]),
        "stage": result["stage"] or "finalists",
        "device": _device(result["device"]) if result["device"] else None,
        "reference": result["harness"],
    }


def run_from_1(run: Document) -> Document:
    settings = run["settings"]
    dimensions = {name: definition["sizes"] for name, definition in settings["declared"].items()}
    formats, redo = settings["library"]["formats"], settings["redo"]
    settings = settings | {
        "problems": [{"problem": _problem(each, dimensions), "calls": each["calls"]} for each in settings["problems"]],
        "instances": _converted(settings.get("instances")),
        "has_release_1_jobs": True,
        "compile_timeout_s": settings["compile"]["timeout_s"],
        "redo": [redo] if isinstance(redo, str) else redo,
        "library": settings["library"] | {"formats": [formats] if isinstance(formats, str) else formats},
    }
    ops = {family.partition("/")[0] for family in run["builds"]}
    return run | {"settings": settings, "references": dict.fromkeys(ops, run["harness"])}


def history_from_1(document: Document) -> Document:
    def history(entries: list[Document]) -> Document:
        keys, groups = {key for entry in entries for key in entry["times_us"]}, defaultdict(list)
        for entry in entries:
            groups[tuple(entry["instance"][key] for key in ("op", "dtype", "layout", "family"))].append(entry)
        return {
            "tables": list(map(_table, groups.values())),
            "problems": {key: _problem_of_key(key) for key in sorted(keys)},
        }

    return {"own": history(document["kernels"]), "elsewhere": list(map(history, document["elsewhere"]))}


def pools_from_1(document: Document) -> Document:
    """For instances.json and allocation.json."""
    pools = [pool | {"variant": [pool["op"], _types(pool["dtype"]), pool["layout"]]} for pool in document["pools"]]
    return document | {"pools": pools}


def comparison_from_1(document: Document) -> Document:
    comparison = nested_records_from_1(document)
    return comparison | {"candidates": comparison.get("field", []), **_vendor_tolerance(comparison)}


def final_from_1(document: Document) -> Document:
    return document | {
        "vendor": _vendor(document["vendor"]),
        "device": _device(document["device"]),
        "failures": _converted(document["failures"]),
        "comparisons": list(map(comparison_from_1, document["races"])),
        "survey": list(map(comparison_from_1, document["survey"])),
    }


def summary_from_1(summary: Document) -> Document:
    def with_key(entry: Document) -> Document:
        sizes = "x".join(str(entry[size]) for size in _SIZES)
        key = f"{entry['op']}_{entry['dtype']}_{entry['layout']}_{sizes}_align{entry['alignment']}"
        return entry | {"key": "+".join(filter(None, [f"{key}_beta{int(not entry['beta_zero'])}", entry["epilogue"]]))}

    def with_keys(entries: list[Document]) -> list[Document]:
        return [entry | {"problem": entry["problem"] and with_key(entry["problem"])} for entry in entries]

    return summary | {
        "card": _device(summary["device"])["card"],
        "vendor_library": _vendor(summary["vendor"])["library"],
        "problems": [with_key(problem) | _vendor_tolerance(problem) for problem in summary["problems"]],
        **{part: with_keys(summary[part]) for part in ("changes", "failed", "deferred")},
    }


def logic_from_1(logic: Document) -> Document:
    """People edit these files, so what is missing or misspelt stays so, for the schema to name it."""
    dimensions = {}
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        dimensions = {name: list(entry["definition"]["sizes"]) for name, entry in logic.get("ops", {}).items()}

    def problem(stated: Document) -> Document:
        changed = {key: value for key, value in stated.items() if key not in _SIZES}
        if isinstance(stated.get("epilogue"), str):
            changed["epilogue"] = stated["epilogue"].split("+") if stated["epilogue"] else []
        if isinstance(stated.get("op"), str) and stated.keys() >= set(_SIZES):
            return changed | {"sizes": _sizes(stated, dimensions)}
        return changed | {"sizes": {size: stated[size] for size in _SIZES if size in stated}}

    def row(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        entry = dict(entry)
        if isinstance(entry.get("problem"), dict):
            entry["problem"] = problem(entry["problem"])
        if isinstance(entry.get("device"), str):
            device = _device(entry["device"])
            entry |= {"device": device["card"], "driver": device["driver"]}
        if "rank_by=compute_unit" in str(entry.get("protocol")):
            entry["rank_by"] = "compute_unit"
        return entry

    return logic | {"rows": list(map(row, logic["rows"]))} if isinstance(logic.get("rows"), list) else logic


def _converted(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_converted, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == _PROBLEM_KEYS:
        return _problem(value, {})
    if value.keys() == _INSTANCE_KEYS:
        return value | {"types": _types(value["dtype"])}
    return result_from_1(value) if "harness" in value and "samples_us" in value else nested_records_from_1(value)


def _table(entries: list[Document]) -> Document:
    """Of kernels that share their variant and family."""
    instances, times = [entry["instance"] for entry in entries], defaultdict[str, dict[int, object]](dict)
    for place, entry in enumerate(entries):
        for key, time in entry["times_us"].items():
            times[key][place] = time
    axes = dict.fromkeys(axis for instance in instances for axis in instance["parameters"])
    kernels = {
        "variant": [instances[0]["op"], _types(instances[0]["dtype"]), instances[0]["layout"]],
        "family": instances[0]["family"],
        "names": [instance["name"] for instance in instances],
        "parameters": {axis: [instance["parameters"].get(axis) for instance in instances] for axis in axes},
    }
    failed = [place for place, entry in enumerate(entries) if entry["failed"]]
    return {"kernels": kernels, "failed": failed, "times": times}


def _types(dtype: str) -> Document:
    is_scaled = dtype in ("fp8", "bf8")
    out_dtype, scales = ("fp16", "tensor") if is_scaled else (dtype, "none")
    return {"dtype": dtype, "b_dtype": dtype, "out_dtype": out_dtype, "scales": scales}


def _sizes(problem: Document, declared: Dimensions) -> Document:
    """Without its definition, a user's op keeps all four sizes under their old names. `Op.adopt` renames them."""
    names = {**_DIMENSIONS, **declared}.get(problem["op"], _SIZES)
    own = {name: problem[size] for name, size in zip(names, _SIZES, strict=False)}
    return own | {size: problem[size] for size in _SIZES[len(names) :] if problem[size] != 1}


def _problem(problem: Document, declared: Dimensions) -> Document:
    return {
        **{key: problem[key] for key in ("op", "layout", "alignment", "beta_zero")},
        "types": _types(problem["dtype"]),
        "sizes": _sizes(problem, declared),
        "epilogue": problem["epilogue"].split("+") if problem["epilogue"] else [],
    }


@lru_cache(4096)
def _problem_of_key(key: str) -> Document:
    head, _, epilogue = key.partition("+")
    op, dtype, layout, sizes, alignment, beta = head.rsplit("_", 5)
    problem = {
        **dict(zip(_SIZES, map(int, sizes.split("x")), strict=True)),
        "op": op,
        "dtype": dtype,
        "layout": layout,
        "alignment": int(alignment.removeprefix("align")),
        "beta_zero": beta == "beta0",
        "epilogue": epilogue,
    }
    return _problem(problem, {})


def _device(text: str) -> Document:
    card, _, driver = text.partition(", driver ")
    return {"card": card, "driver": driver}


def _vendor_tolerance(entry: Document) -> Document:
    return {"vendor_missed_tolerance": (entry.get("vendor_note") or "").startswith("timed, though it misses")}


def _vendor(text: str) -> Document:
    absent = re.fullmatch(r"absent \((.*)\)", text, re.DOTALL)
    return {"library": None, "why_absent": absent[1]} if absent else {"library": text}
