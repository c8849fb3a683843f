"""Turns the config into each target's settings, and checks them before any job starts."""

import statistics
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from tiletune.build.backends import Backends, find_checkouts
from tiletune.build.listing import EmptySpaceError, enumerate_pools, enumerate_variant
from tiletune.config.config import Config
from tiletune.config.run_settings import Demand, RunSettings
from tiletune.core.errors import InputError, nearest_name
from tiletune.core.problem import Pick, Problem
from tiletune.formats.chosen import read_chosen
from tiletune.formats.documents import read_settings
from tiletune.formats.durations import parse_duration
from tiletune.formats.limits import MOST_BUDGET
from tiletune.formats.schemas import check
from tiletune.formats.spaces import VENDOR, Space, read_space, usual_space
from tiletune.formats.workloads import Workload, read_workload
from tiletune.space.workload import coverage_of, heaviest, split_problems, wanted_problems, with_unread
from tiletune.system.paths import local_or_packaged
from tiletune.targets import Target

Calls = dict[Problem, int]

_LEAST_SECONDS, _MOST_SECONDS = 30, 168 * 3600
_INSTANCES_IN_A_SECOND, _EMULATED_IN_A_SECOND = 10, 0.5  # roughly. Shards grow and shrink with the real pace.


class Resolver:
    def __init__(self, config: Config) -> None:
        self._config, self._stated, self._ops = config, config.settings, config.ops
        self._compiled_kernels = [source for source in self._stated.kernels if source != VENDOR]
        self.notices = list(config.notices)

    def for_target(self, target: Target) -> RunSettings:
        config, stated, selected = self._config, self._stated, self._selected_ops()
        wanted = self._wanted(target, selected)
        origin = ", ".join(map(str, self._shape_files())) or "the default shapes"
        only_vendor = not self._compiled_kernels
        tunable, skipped = split_problems(wanted, selected, self._ops, target, origin, only_vendor)
        tuned = heaviest(tunable, self._ops, target, stated.max_problems or (100 if target.emulated else 500))
        dispatched = tunable.keys() - tuned.keys()
        needed = set() if only_vendor else {problem.op for problem in tuned}
        stated_ops = {problem.op for problem in wanted}
        for op in stated.ops or []:
            if self._ops[op].serves not in stated_ops:
                self.notices.append(f"'ops' names {op}, but no shape is for it, and it has no default shapes.")
        spaces = {op: self._space(op) for op in selected if self._ops[op].serves in needed}
        self.notices += [space.notice for space in spaces.values() if space.notice]

        backends = Backends.without_compiler(self._ops, target)
        try:
            pools = enumerate_pools(backends, spaces, tuned)
        except EmptySpaceError:
            optional = [problem for problem in tuned if not (stated.shapes and problem.types.is_basic)]
            tuned, unfit = _within_spaces(backends, spaces, tuned, optional)
            pools, skipped = enumerate_pools(backends, spaces, tuned), [*skipped, *unfit]
        variants = {problem.variant for problem in tuned}
        coverage = coverage_of(tuned, wanted, sum(each.variant in variants for each in dispatched), self._ops, target)
        coverage = with_unread(coverage, self._stated_workload.unread_calls)
        if not coverage.is_whole:
            self.notices.append(f"{target.name}: {coverage}.")
        tier, budget, seconds = self._budget(target, feasible=sum(map(len, pools)))
        instances = self._listed_instances(target, tuned)
        if instances is not None:
            tier, budget, seconds = None, len(instances), None
        if budget > MOST_BUDGET:
            raise config.error("budget", f"it comes to {budget:,} instances, and the limit is {MOST_BUDGET:,}.")

        return RunSettings(
            tier=tier,
            budget=budget,
            seconds=seconds,
            rounds=stated.rounds or 1,
            weights=self._weights(spaces),
            declared=self._ops.definitions,
            spaces=spaces,
            max_instances=stated.max_instances,
            problems=[Demand(problem, calls) for problem, calls in tuned.items()],
            ranges=[each for each in self._stated_workload.ranges if any(map(tuned.__contains__, each.points()))],
            skipped=skipped,
            coverage=coverage,
            instances=instances,
            seed=stated.seed,
            search=stated.search,
            compiler=config.compiler(target),
            checkouts=find_checkouts(config, spaces.values()),
            vendor_solutions=stated.vendor.solutions if VENDOR in stated.kernels else None,
            compile_timeout_s=stated.compile.timeout_s,
            benchmark=config.policy(target),
            store=stated.store,
            retime=stated.retime,
            redo=list(stated.redo),
            merge=stated.merge,
            library=stated.library,
        )

    def _selected_ops(self) -> list[str]:
        stated = self._stated
        selected = list(dict.fromkeys(self._ops if stated.ops is None else stated.ops))
        for key, names in (("ops", selected), ("spaces", stated.spaces), ("max_instances", stated.max_instances)):
            for name in names:
                if name not in self._ops:
                    raise self._config.error(key, f"unknown op {name!r}. {nearest_name(name, self._ops)}")
        return selected

    def _wanted(self, target: Target, selected: list[str]) -> Counter[Problem]:
        folders, files = self._config.op_folders, self._shape_files()
        named = list(folders) if files and self._stated.ops is None else selected
        return wanted_problems(self._stated_workload.calls, named, folders, self._ops, target)

    def _shape_files(self) -> list[Path]:
        return [local_or_packaged(name) for name in self._stated.shapes]

    @cached_property
    def _stated_workload(self) -> Workload:
        """Read once for all targets, since a log may be long, or a pipe."""
        workload = read_workload(self._shape_files(), self._config.assumed(), self._ops)
        self.notices += workload.notices
        return workload

    def _space(self, op: str) -> Space:
        if op in self._config.op_folders and op not in self._stated.spaces:
            return self._config.op_folders[op].space
        path = local_or_packaged(self._stated.spaces.get(op, usual_space(op)))
        return read_space(path, self._ops[op], *self._compiled_kernels)

    def _budget(self, target: Target, feasible: int) -> tuple[str | None, int, float | None]:
        """The tier's name if the budget is one, the number of instances, and the seconds if it is a time."""
        budget, tiers = self._stated.budget, self._stated.tiers
        if budget is None:
            budget = "emulator" if target.emulated else "daily"
        if isinstance(budget, int):
            return None, min(budget, feasible), None
        if budget in tiers:
            size = tiers[budget]
            return budget, feasible if size == "all" else min(size, feasible), None
        seconds = parse_duration(budget)
        if seconds is None:
            cause = f"{budget!r} is neither a whole number nor a tier, nor a time such as 90s, 20min or 2h."
            raise self._config.error("budget", f"{cause} {nearest_name(budget, tiers)}")
        if not _LEAST_SECONDS <= seconds <= _MOST_SECONDS:
            cause = f"a time must be from {_LEAST_SECONDS} s to {_MOST_SECONDS // 3600} h, and {budget!r} is not."
            raise self._config.error("budget", cause)
        usual = _EMULATED_IN_A_SECOND if target.emulated else _INSTANCES_IN_A_SECOND
        return None, min(round(usual * seconds), feasible, MOST_BUDGET), seconds

    def _listed_instances(self, target: Target, problems: Iterable[Problem]) -> list[Pick] | None:
        if self._stated.instances is None:
            return None
        picks = read_chosen(local_or_packaged(self._stated.instances), self._ops, target)
        served = {self._ops.served(pick.instance) for pick in picks}
        if unneeded := served - {problem.variant for problem in problems}:
            cause = f"it lists {min(unneeded).title} kernels, but no shape needs them. Set 'shapes'."
            raise self._config.error("instances", cause)
        for op, cap in self._stated.max_instances.items():
            if (total := sum(pick.instance.op == op for pick in picks)) > cap:
                raise self._config.error("instances", f"it lists {total} for {op}, but 'max_instances' allows {cap}.")
        return picks

    def _weights(self, ops: Iterable[str]) -> dict[str, float]:
        path = local_or_packaged(self._stated.op_weights)
        weights = check(read_settings(path), "op_weights", path)["weights"]
        if lacking := [op for op in ops if op not in weights and op not in self._config.op_folders]:
            raise InputError(
                f"{path}: 'weights' has no entry for {', '.join(map(repr, lacking))}, only for "
                f"{', '.join(weights) or 'none'}. Give each op a weight, or leave it out of 'ops'."
            )
        return {op: weights.get(op, statistics.fmean(weights.values() or [1])) for op in ops}


def _within_spaces(
    backends: Backends, spaces: dict[str, Space], tuned: Calls, optional: list[Problem]
) -> tuple[Calls, list[str]]:
    """A user's space need not suit every default shape, or the quantised kinds. One that suits none stays an error."""
    causes = {}
    for variant in {problem.variant for problem in optional if problem.op in spaces}:
        try:
            enumerate_variant(backends, spaces[variant.op], variant)
        except EmptySpaceError as error:
            causes[variant] = error
    workable = {problem.op for problem in tuned if problem.variant not in causes}
    unfit = [problem for problem in tuned if problem.variant in causes and problem.op in workable]
    kept = {problem: calls for problem, calls in tuned.items() if problem not in unfit}
    return kept, [f"{problem}: {causes[problem.variant]}" for problem in unfit]
