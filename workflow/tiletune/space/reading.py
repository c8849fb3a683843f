"""Reads a space file. schemas/space.schema.yaml describes it."""

import math
from pathlib import Path
from typing import Any

from tiletune.errors import InputError, nearest_name
from tiletune.files import Json
from tiletune.formats.documents import read_settings
from tiletune.formats.limits import MOST_RAW_POINTS
from tiletune.formats.schemas import check
from tiletune.formats.tile_engine import as_space, has_tile_sections
from tiletune.ops.base import Axis, Family, Op


def read_space(path: Path, op: Op) -> Json:
    document = read_settings(path)
    return parse_space(as_space(document, op, path) if has_tile_sections(document) else document, op, path)


def parse_space(document: Any, op: Op, path: Path) -> Json:
    """Each family's weight, named constraints, fixed instances, and axes with their values in order."""
    space = {}
    for name, section in check(document, "space", path)["families"].items():
        if name not in op.families:
            raise InputError(f"{path}: {op.name} has no family {name!r}. {nearest_name(name, op.families)}")
        space[name] = _section(op.families[name], section, f"{path}: families.{name}")
    return {"file": str(path), "families": space}


def _section(family: Family, section: Json, place: str) -> Json:
    if "axes" not in section and not section.get("instances"):
        raise InputError(f"{place} has neither axes nor instances.")
    axes = _axes(family, section["axes"], f"{place}.axes") if "axes" in section else {}
    if (size := math.prod(map(len, axes.values()))) > MOST_RAW_POINTS:
        raise InputError(f"{place}.axes: {size:,} combinations, and the limit is {MOST_RAW_POINTS:,}.")
    instances = [
        {name: value for name, (value,) in _axes(family, given, f"{place}.instances[{index}]").items()}
        for index, given in enumerate(section.get("instances", []))
    ]
    stated = section.get("constraints", {})
    constraints = (
        stated
        if isinstance(stated, dict)
        else {text: text for text in ([stated] if isinstance(stated, str) else stated)}
    )
    return {"weight": section.get("weight", 1), "axes": axes, "instances": instances, "constraints": constraints}


def _axes(family: Family, given: Json, place: str) -> dict[str, list[Any]]:
    known = {axis.name: axis for axis in family.axes}
    for key in given.keys() - known.keys():
        raise InputError(f"{place}: unknown axis {key!r} (set to {given[key]!r}). {nearest_name(key, known)}")
    return {key: _values(axis, given.get(key, axis.default), place) for key, axis in known.items()}


def _values(axis: Axis, given: Any, place: str) -> list[Any]:
    if given is None:
        raise InputError(f"{place}: the axis {axis.name!r} is missing.")
    if not isinstance(given, dict):
        given = {"values": given}
    if ("values" in given) == bool(given.keys() & {"min", "max", "step"}) or ("min" in given) != ("max" in given):
        raise InputError(f"{place}: {axis.name} takes either values, or min and max with a step.")
    if "values" not in given and "min" not in given:
        raise InputError(f"{place}: {axis.name} has a step, but no min and max.")
    values = (
        _listed(given["values"]) if "values" in given else range(given["min"], given["max"] + 1, given.get("step", 1))
    )
    excluded = _listed(given.get("exclude", []))
    kept = [value for value in values if value not in excluded]
    for value in [*kept, *(word for word in excluded if isinstance(word, str))]:
        if axis.choices and not axis.allows(value):
            raise InputError(f"{place}: {axis.name} has {value!r}. {nearest_name(value, map(str, axis.choices))}")
        if not axis.allows(value):
            raise InputError(f"{place}: {axis.name} has {value!r}, but takes whole numbers from 1 to 4096.")
    if not kept:
        raise InputError(f"{place}: {axis.name} is {given}, which leaves no value.")
    return sorted(set(kept))


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]
