"""Generates the tables that kernels/dispatch looks kernels up in."""

from dataclasses import astuple
from pathlib import Path

from tiletune import matching
from tiletune.build.codegen import templates
from tiletune.files import Json
from tiletune.library.logic import Logic, general_kernels
from tiletune.library.selection import KEY, Selector
from tiletune.ops import OPS, tiling_of

TEMPLATES = Path(__file__).parent / "templates"


def catalog_source(logic: Logic, manifest: Json) -> str:
    names = {op: templates(OPS[op].templates).get_template("variant.j2").module for op in OPS}
    generals = general_kernels(logic.target)
    kernels = [
        {
            "name": kernel.name,
            "index": manifest["kernels"][kernel.name]["solution_index"],
            "variant": [general.variant for general in generals].index(kernel.variant),
            "tiling": astuple(tiling_of(kernel, logic.target)),
        }
        for kernel in sorted({*logic.kernels(), *generals})
    ]
    variants = [
        {
            "name": general.variant,
            "general": general.name,
            "problem_type": names[general.op].problem(general.variant),  # type: ignore[attr-defined]
            "selector": Selector(logic.target, logic.rows_of(general.variant), logic.distance),
        }
        for general in generals
    ]
    template = templates(TEMPLATES, Path(matching.__file__).parent / "templates").get_template("catalog.hip.j2")
    return template.render(
        logic=logic, build=manifest["build"], ops=names.values(), kernels=kernels, variants=variants, key=KEY
    )
