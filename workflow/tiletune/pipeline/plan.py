"""What the pipeline decides before any job starts: its graph, and each target's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tiletune.build.backends import Backends
from tiletune.compilers.toolchain import Toolchain, missing_compiler
from tiletune.config.config import Config
from tiletune.config.run_settings import RunSettings
from tiletune.config.settings import SearchMethod
from tiletune.core.errors import InputError
from tiletune.core.shards import Shards, timed_rounds, usual_rounds
from tiletune.ops import BUILT_IN
from tiletune.pipeline.graph import Graph
from tiletune.pipeline.request import Request
from tiletune.pipeline.resolve import Resolver
from tiletune.pipeline.resources import JobResources
from tiletune.pipeline.run_folder import RunFolder, finished_targets
from tiletune.store.run import Run
from tiletune.targets import Target, find_target
from tiletune.targets.host import visible_gpus

_DAILY = Request()
_LEAST_TIMED_ROUNDS = 2  # the first finds the pace


@dataclass(frozen=True)
class Plan:
    graph: Graph
    settings: dict[str, RunSettings]  # by target. Jobs find them in run.json instead.
    notices: list[str]
    request: Request
    frozen: set[str]  # the targets on which the run has finished, and keeps the settings that it had

    @staticmethod
    def make(
        files: Sequence[Path], overrides: Mapping[str, object], on_cluster: bool = False, request: Request = _DAILY
    ) -> "Plan":
        config = Config(files, overrides)
        stated, run = config.settings, _run_name(config, request)
        targets = _targets(config, overrides, request, run, on_cluster)
        finished = [] if request.tunes else finished_targets(run)
        frozen = {target.name: _frozen_settings(run, target) for target in targets if target.name in finished}
        settings, notices = _resolved(config, [target for target in targets if target.name not in frozen], on_cluster)
        if frozen:
            notices.append(f"the run {run} has finished, so its stages keep its own settings, and not today's config.")
        settings |= frozen
        graph = Graph(
            run=run,
            by_target={target.name: _shards(settings[target.name], target, stated.sources_only) for target in targets},
            needs=JobResources.of(config, on_cluster),
            sources_only=stated.sources_only,
            may_change_library=request.may_change_library,
        )
        return Plan(graph, settings, notices, request, set(frozen))

    def at_once(self, target: str, cores: int) -> tuple[int, int]:
        """The compilers and the GPUs that a round has at work."""
        compilers, gpus = self.graph.needs.at_once(target, cores)
        return min(compilers, self.graph.shards(target).compile_jobs), gpus

    def require_compiler(self, name: str) -> None:
        """The stages before `compile` need none."""
        settings, target = self.settings[name], find_target(name)
        if settings.compiler.path is None:
            raise missing_compiler(target)
        ops = BUILT_IN.with_declared(settings.declared)
        backends = Backends.make(ops, Toolchain(target), settings.checkouts)
        families = [(op, ops[op].families[name]) for op, space in settings.spaces.items() for name in space.families]
        families += [(pick.instance.op, ops.family_of(pick.instance)) for pick in settings.instances or []]
        for op, family in families:
            if family.runs_on(target):
                backends.of_family(family).require(f"the run compiles the {family.name} family of {op}")


def _run_name(config: Config, request: Request) -> str:
    """A file that is asked for names its run."""
    named = {run for run, _ in request.folders}
    run = next(iter(named)) if len(named) == 1 and not request.tunes else config.run_name()
    for other, target in sorted(request.folders):
        if other != run and RunFolder(other, target).is_finished:
            raise InputError(f"the run {other} has finished, so ask for its files apart from those of other runs.")
    return run


def _targets(
    config: Config, overrides: Mapping[str, object], request: Request, run: str, on_cluster: bool
) -> list[Target]:
    """The target is one of a finished run's settings, so its report needs no GPU to find it."""
    finished = [] if request.tunes or "target" in overrides else finished_targets(run)
    if named := [target for target in finished if (run, target) in request.folders]:
        return list(map(find_target, named))
    if finished and not request.folders and (request.is_only_a_report or config.settings.target is None):
        return list(map(find_target, finished))
    if on_cluster and config.settings.target is None:
        raise InputError("a run on a cluster needs 'target', such as --config target=gfx942.")
    return config.targets()


def _frozen_settings(run: str, target: Target) -> RunSettings:
    path = RunFolder(run, target.name) / "run.json"
    if not path.exists():
        raise InputError(f"{path} is missing, and with it the run's settings. Restore it, or tune again with `daily`.")
    return Run.load(path).settings


def _resolved(config: Config, targets: list[Target], on_cluster: bool) -> tuple[dict[str, RunSettings], list[str]]:
    """Today's settings for each target, and the notices about them."""
    if not targets:
        return {}, []
    stated, resolver = config.settings, Resolver(config)
    settings = {target.name: resolver.for_target(target) for target in targets}
    rounds = stated.rounds or max(
        _usual_rounds(settings[target.name], target, on_cluster, stated.sources_only) for target in targets
    )
    settings = {name: replace(each, rounds=rounds) for name, each in settings.items()}
    return settings, list(dict.fromkeys(resolver.notices))


def _usual_rounds(settings: RunSettings, target: Target, on_cluster: bool, sources_only: bool) -> int:
    """A round waits for the times of the one before, so there is only one unless the GPU is at hand."""
    has_gpu = visible_gpus(target) or (on_cluster and not target.emulated)
    if not _learns(settings, sources_only):
        return 1
    if settings.seconds is not None and has_gpu:
        return timed_rounds(settings.seconds)
    if settings.seconds is not None and target.emulated:
        return max(_LEAST_TIMED_ROUNDS, usual_rounds(settings.budget))
    return usual_rounds(settings.budget) if has_gpu else 1


def _learns(settings: RunSettings, sources_only: bool) -> bool:
    """A time budget's rounds learn their pace, whatever the method."""
    is_steered = settings.search.method is SearchMethod.GUIDED or settings.seconds is not None
    return is_steered and bool(settings.spaces) and settings.instances is None and not sources_only


def _shards(settings: RunSettings, target: Target, sources_only: bool) -> Shards:
    searched = settings.vendor_problems(BUILT_IN.with_declared(settings.declared))
    return Shards(
        settings.budget,
        settings.rounds,
        target.emulated,
        learns=_learns(settings, sources_only),
        vendor_problems=len(searched),
        is_timed=settings.seconds is not None,
        has_release_1_jobs=settings.has_release_1_jobs,
    )
