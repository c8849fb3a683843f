"""Resolves and checks everything that the user states, before any job starts."""

import datetime
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tiletune.build.toolchain import locate_compiler
from tiletune.errors import InputError, nearest_name
from tiletune.files import Json
from tiletune.formats.documents import read_document
from tiletune.formats.schemas import check, defaults, load_schema
from tiletune.formats.shapes import read_shapes
from tiletune.jobs import usual_rounds
from tiletune.ops import OPS
from tiletune.paths import local_or_packaged
from tiletune.problem import Instance, Problem
from tiletune.search.manifest import read_chosen
from tiletune.space.enumeration import enumerate_pools
from tiletune.space.reading import read_space
from tiletune.targets import Target, default_target, find_target, installed_architectures

CONFIG_FILE = "config/config.yaml"
_PASSED_ON = ("seed", "max_instances", "search", "store", "compile", "benchmark", "merge", "library")
_MAX_EMULATED_FLOPS = 2**31


class Config:
    """The schema's defaults, under the folder's config file, under further files, under `--config`."""

    def __init__(self, files: Sequence[Path] = (), overrides: Mapping[str, Any] | None = None) -> None:
        self.values = defaults(load_schema("config"))
        self._origins: dict[str, str] = {}
        layers = [(str(path), read_document(path)) for path in (local_or_packaged(CONFIG_FILE), *files)]
        for origin, layer in [*layers, ("--config", dict(overrides or {}))]:
            checked = check(layer, "config", origin)
            _overlay(self.values, checked)
            self._origins.update(dict.fromkeys(checked, origin))

    def error(self, key: str, cause: object) -> InputError:
        return InputError(f"{self._origins.get(key, 'config')}: {key!r}: {cause}")

    def run_name(self) -> str:
        return str(self.values.get("run", datetime.datetime.now(datetime.UTC).date()))

    def learns(self) -> bool:
        return self.values["search"]["method"] == "guided" and "instances" not in self.values

    def targets(self) -> list[Target]:
        try:
            return list(dict.fromkeys(map(find_target, _names(self.values.get("target") or default_target()))))
        except InputError as error:
            raise self.error("target", error) from None

    def for_target(self, target: Target) -> Json:
        """All that a run on this target depends on, with the files that the config names read in."""
        ops = self._ops()
        tuned, skipped = self._workload(target, ops)
        spaces = {op: read_space(self._space_file(op), OPS[op]) for op in ops}
        feasible = sum(map(len, enumerate_pools(spaces, tuned, target)))
        tier, budget = self._budget(target)
        budget, given = feasible if budget is None else min(budget, feasible), {}
        if "instances" in self.values:
            given["instances"] = self._listed_instances(target, tuned)
            tier, budget = None, len(given["instances"])
        return {
            **given,
            "tier": tier,
            "budget": budget,
            "rounds": self._rounds(target, budget),
            "weights": self._weights(ops),
            "spaces": spaces,
            "problems": [{**asdict(problem), "calls": calls} for problem, calls in tuned.items()],
            "skipped": skipped,
            "compiler": self.compiler(target),
            **{key: self.values[key] for key in _PASSED_ON if key in self.values},
        }

    def compiler(self, target: Target) -> Json:
        """The path of the target's compiler, None if it is not installed, and the flags to add."""
        stated = self.values["compilers"][target.platform.compiler]
        try:
            flags = shlex.split(stated["flags"]) if isinstance(stated["flags"], str) else stated["flags"]
            return {"path": locate_compiler(target, stated.get("path")), "flags": flags}
        except (ValueError, InputError) as error:
            raise self.error("compilers", f"{target.platform.compiler}: {error}") from None

    def _ops(self) -> list[str]:
        ops = list(dict.fromkeys(_names(self.values.get("ops", list(OPS)))))
        for key, names in (("ops", ops), *((key, self.values[key]) for key in ("spaces", "max_instances"))):
            for name in set(names) - OPS.keys():
                raise self.error(key, f"unknown op {name!r}. {nearest_name(name, OPS)}")
        return ops

    def _space_file(self, op: str) -> Path:
        return local_or_packaged(self.values["spaces"].get(op, f"config/spaces/{op}.yaml"))

    def _budget(self, target: Target) -> tuple[str | None, int | None]:
        budget, tiers = self.values.get("budget", "emulator" if target.emulated else "daily"), self.values["tiers"]
        if isinstance(budget, int):
            return None, budget
        if budget not in tiers:
            raise self.error(
                "budget", f"{budget!r} is neither a whole number nor a tier. {nearest_name(budget, tiers)}"
            )
        return budget, None if tiers[budget] == "all" else tiers[budget]

    def _listed_instances(self, target: Target, problems: Iterable[Problem]) -> list[Json]:
        picks = read_chosen(local_or_packaged(self.values["instances"]), target)
        variants = Counter(Instance(**pick["instance"]).variant for pick in picks)
        for variant in sorted(variants.keys() - {problem.variant for problem in problems}):
            raise self.error(
                "instances", f"it lists {' '.join(variant)} kernels, but no shape needs them. Set 'shapes'."
            )
        for op, cap in self.values["max_instances"].items():
            if (listed := sum(count for variant, count in variants.items() if variant.op == op)) > cap:
                raise self.error("instances", f"it lists {listed} for {op}, but 'max_instances' allows {cap}.")
        return picks

    def _rounds(self, target: Target, budget: int) -> int:
        """A round waits for the times of the one before, so there is only one unless this host has the GPU."""
        return int(
            self.values.get(
                "rounds", usual_rounds(budget) if self.learns() and target.name in installed_architectures() else 1
            )
        )

    def _weights(self, ops: list[str]) -> dict[str, float]:
        path = local_or_packaged(self.values["op_weights"])
        weights = check(read_document(path), "op_weights", path)["weights"]
        for op in set(ops) - weights.keys():
            raise InputError(
                f"{path}: 'weights' has no entry for the op {op!r}, only for {', '.join(weights) or 'none'}."
            )
        return {op: weights[op] for op in ops}

    def _workload(self, target: Target, ops: list[str]) -> tuple[dict[Problem, int], list[str]]:
        named = self.values.get("shapes", f"config/shapes/gemm-{'small' if target.emulated else 'suite'}.csv")
        files = [local_or_packaged(name) for name in ([named] if isinstance(named, str) else named)]
        tuned, skipped = {}, []
        for problem, calls in read_shapes(files).items():
            if reason := why_not_tuned(problem, ops, target):
                skipped.append(f"{problem}: {reason}")
            else:
                tuned[problem] = calls
        if not tuned:
            raise InputError(f"{', '.join(map(str, files))}: no shape can be tuned. The first is {skipped[0]}.")
        return tuned, skipped


def why_not_tuned(problem: Problem, ops: Sequence[str], target: Target) -> str | None:
    if problem.op not in ops:
        return f"it needs the op {problem.op}, which is not {'selected' if problem.op in OPS else 'available'}"
    if problem.variant not in OPS[problem.op].variants:
        return f"{problem.op} has kernels for {' and '.join(OPS[problem.op].dtypes)} only"
    if target.emulated and OPS[problem.op].flops(problem) > _MAX_EMULATED_FLOPS:
        return f"the emulator stops at {_MAX_EMULATED_FLOPS:,} operations"
    return None


def _names(value: str | list[str]) -> list[str]:
    return [name.strip() for name in (value.split(",") if isinstance(value, str) else value)]


def _overlay(base: Json, layer: Json) -> None:
    for key, value in layer.items():
        if isinstance(value, dict) and key in base:
            _overlay(base[key], value)
        else:
            base[key] = value
