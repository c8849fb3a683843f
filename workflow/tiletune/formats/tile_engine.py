"""CK Tile Engine's config for its reductions, whose `fixed` and `combination` sections are our instances and axes."""

from pathlib import Path
from typing import Any

from tiletune.errors import InputError, nearest_name
from tiletune.files import Json
from tiletune.ops.base import Op

_SECTIONS = ("fixed", "combination")


def has_tile_sections(document: Any) -> bool:
    tiles = document.get("tile_config") if isinstance(document, dict) else None
    return isinstance(tiles, dict) and any(section in tiles for section in _SECTIONS)


def as_space(document: Json, op: Op, path: Path) -> Json:
    """The file names no family, so it holds for each."""
    tiles = document["tile_config"]
    for key in tiles.keys() - set(_SECTIONS):
        raise InputError(f"{path}: tile_config has the unknown key {key!r}. {nearest_name(key, _SECTIONS)}")
    section = {"instances": tiles.get("fixed") or []}
    if not _is_blank(combination := tiles.get("combination")):
        section["axes"] = combination
    return {"families": dict.fromkeys(op.families, section)}


def _is_blank(combination: Any) -> bool:
    """CK's own files switch the section off by leaving every axis without values."""
    return not combination or (
        isinstance(combination, dict) and all(axis == {"values": []} for axis in combination.values())
    )
