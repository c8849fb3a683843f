"""The first stage: fixes what a run is built with."""

import uuid

from tiletune.bench.harness import harness_digest
from tiletune.build.codegen import family_digest
from tiletune.build.toolchain import find_toolchain
from tiletune.files import Json
from tiletune.ops import OPS
from tiletune.run import Run
from tiletune.targets import Target


def start_run(name: str, target: Target, settings: Json) -> Run:
    toolchain = find_toolchain(target, settings["compiler"])
    builds = {
        f"{op.name}/{family.name}": family_digest(op, family, toolchain)
        for op in OPS.values()
        for family in op.families.values()
        if family.runs_on(target)
    }
    return Run(
        name,
        target,
        settings,
        toolchain,
        builds,
        harness_digest(toolchain),
        uuid.uuid4().hex if settings["retime"] else "",
    )
