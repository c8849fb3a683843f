"""Builds each problem's finalists as they would ship."""

import itertools
from collections.abc import Container, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tiletune.bench.cost_fit import fit_costs, screened_times
from tiletune.bench.covering import covering_shortlists
from tiletune.bench.methods import why_spilling
from tiletune.bench.shortlists import shortlists
from tiletune.build.backends import Backends
from tiletune.build.shippable import BuildErrors, build_alone, shippable
from tiletune.compilers.command import CompilerKilledError
from tiletune.core.errors import InputError
from tiletune.core.problem import Instance, Variant
from tiletune.library.logic import Logic, Purpose, fallback_kernels
from tiletune.store.history import History
from tiletune.store.manifests import FINALISTS, SCREENED, CostFit, Finalists, Need, Shortlist
from tiletune.store.results import Result
from tiletune.store.run import Run
from tiletune.store.schedule import HURRIED_SHARE, UNLIMITED, Clock, Schedule

_TIME_FOR_BUILDING = 0.4  # of what a time budget has left for building and comparing
_NEW_IN_A_COVERING_LIST = 2  # kernels, at most


def needed_fallbacks(run: Run, incumbents: Logic) -> list[Instance]:
    return fallback_kernels(run.ops, run.target, [*run.problems, *incumbents.rows])


def indispensable(run: Run, incumbents: Logic) -> set[str]:
    """The kernels without which the library would lose something. A challenger can wait for a later run."""
    return {kernel.name for kernel in (*incumbents.kernels(), *needed_fallbacks(run, incumbents))}


def build_leaders(run: Run, history: History, incumbents: Logic, threads: int, screens: Sequence[Path]) -> None:
    """Uses the cores that are idle until the last of the screens has ended. Each that ends may change the leaders.

    A failure is left for `choose_finalists` to find.
    """
    while pending := [path for path in screens if not path.exists()]:
        ended = (SCREENED.read_if_whole(path, "Its job is run again.") for path in screens if path not in pending)
        history, screens = history.with_screens(filter(None, ended)), pending
        lists = [shortlist.kernels for shortlist in shortlists(run, history, incumbents)]
        by_rank = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*lists)))
        one_has_ended = partial(_any_exists, pending)
        build_alone(run, Backends.for_run(run), [*needed_fallbacks(run, incumbents), *by_rank], threads, one_has_ended)
        if not one_has_ended():
            return  # a screen may be waiting for these cores


def _any_exists(paths: Sequence[Path]) -> bool:
    return any(map(Path.exists, paths))


def choose_finalists(
    run: Run,
    history: History,
    incumbents: Logic,
    threads: int,
    last_try: bool,
    clock: Clock = UNLIMITED,
    defers_covering: bool = False,
) -> Finalists:
    """`history` includes this run's screens. Deferred covering kernels are built beside the final comparison."""
    barred = history.barred()
    tuned = _within_time(run, shortlists(run, history, incumbents), threads, clock)
    lists, fits = with_covering(run, history, incumbents, tuned, _spare_lists(tuned, threads, clock))
    fallbacks, kept = needed_fallbacks(run, incumbents), indispensable(run, incumbents)
    held = {*fallbacks, *(kernel for kernel in incumbents.kernels() if kernel.name not in barred)}
    needed = held | _kernels_in(lists)
    urgent = held | _kernels_in(tuned) if defers_covering else needed
    errors = build_alone(run, Backends.for_run(run), sorted(urgent), threads)
    for name, error in errors.items():
        if isinstance(error, CompilerKilledError) and (not last_try or name in kept):
            raise error
    # The final comparison gives up a user's op whose fallback kernel fails, and goes on with the others.
    for name in errors.keys() & {kernel.name for kernel in fallbacks if kernel.op not in run.ops.definitions}:
        raise InputError(f"the fallback kernel {name} does not compile:\n{errors[name]}")
    chosen = Finalists(
        barred=sorted(barred),
        failures=[],
        problems=lists,
        deferred=sorted(needed - urgent),
        fits=[
            replace(fit, factors={it.name: fit.factors[it.name] for it in sorted(needed) if it.name in fit.factors})
            for fit in fits
        ],
    )
    return _after_building(run, chosen, urgent, errors, kept)


def build_deferred(run: Run, finalists: Finalists, record: Path, threads: int, clock: Clock) -> Finalists:
    """A job that takes over from a killed one finds the `record`, and so compares the same binaries."""
    if recorded := FINALISTS.read_if_whole(record, "The covering kernels are looked for again."):
        return recorded
    kernels = finalists.deferred
    errors = build_alone(run, Backends.for_run(run), kernels, threads, lambda: clock.left_to_compare <= 0)
    late = {kernel for kernel in kernels if not shippable(run, kernel).is_whole()}
    complete = _after_building(run, _without(replace(finalists, deferred=[]), late), set(kernels) - late, errors)
    FINALISTS.write(record, complete)
    return complete


def _after_building(
    run: Run, finalists: Finalists, kernels: set[Instance], errors: BuildErrors, kept: Container[str] = ()
) -> Finalists:
    built = {kernel for kernel in kernels if kernel.name not in errors}
    # Compiled alone, a kernel may come out otherwise than in its batch.
    spilling = {it for it in built if it.name not in kept and why_spilling(run.policy, shippable(run, it).resources())}
    failures = [Result(kernel=name, problem=None, status=it.status, detail=str(it)) for name, it in errors.items()]
    fit = _without(finalists, (kernels - built) | spilling)
    return replace(fit, failures=[*finalists.failures, *failures], built=sorted({*finalists.built, *built}))


def _without(finalists: Finalists, unfit: set[Instance]) -> Finalists:
    lists = [replace(each, kernels=[it for it in each.kernels if it not in unfit]) for each in finalists.problems]
    return replace(finalists, problems=lists)


def _kernels_in(lists: list[Shortlist]) -> set[Instance]:
    return {kernel for shortlist in lists for kernel in shortlist.kernels}


def with_covering(
    run: Run, history: History, incumbents: Logic, lists: list[Shortlist], most_added: int | None = None
) -> tuple[list[Shortlist], list[CostFit]]:
    """Fits the cost model of each variant. Only one that has proved itself may choose covering kernels."""
    barred, fits, by_problem = history.barred(), [], {shortlist.problem: shortlist for shortlist in lists}
    leaders = {*incumbents.kernels(), *(kernel for shortlist in lists for kernel in shortlist.kernels[:1])}
    for variant in sorted({problem.variant for problem in run.problems}):
        times = screened_times(history, variant)
        if fit := fit_costs(run.ops, run.target, variant, times):
            fits.append(fit)
        if fit and fit.is_better and run.settings.wants_covering and not _is_covered(variant, lists, incumbents):
            own = {kernel for kernel in leaders if run.ops.served(kernel) == variant and kernel.name not in barred}
            for shortlist in covering_shortlists(run, fit, times, own, incumbents):
                by_problem.setdefault(shortlist.problem, shortlist)
    return [*lists, *list(by_problem.values())[len(lists) :][:most_added]], fits


def _spare_lists(lists: list[Shortlist], threads: int, clock: Clock) -> int | None:
    """How many covering lists can be built in the time that the tuned problems are not expected to need."""
    if clock.schedule is None:
        return None
    list_s = _NEW_IN_A_COVERING_LIST * clock.schedule.finalist_s / threads
    return max(0, int((clock.left_to_compare - _expected_seconds(lists, clock.schedule)) / list_s))


def _expected_seconds(lists: list[Shortlist], schedule: Schedule) -> float:
    return schedule.problem_s * sum(shortlist.need is not Need.SETTLED for shortlist in lists)


def _is_covered(variant: Variant, lists: list[Shortlist], incumbents: Logic) -> bool:
    """A run that has found no challenger leaves the covering rows as they are too."""
    is_settled = all(each.need is Need.SETTLED for each in lists if each.problem.variant == variant)
    return is_settled and any(row.purpose is Purpose.COVERING for row in incumbents.rows_of(variant))


def _within_time(run: Run, lists: list[Shortlist], threads: int, clock: Clock) -> list[Shortlist]:
    """Leaves out the last of each list, until the rest can be built in time. Each keeps its best new kernel."""
    if clock.schedule is None:
        return lists
    # A runner-up is not worth another problem's turn.
    spare_s = clock.left_to_compare - HURRIED_SHARE * _expected_seconds(lists, clock.schedule)
    affordable = min(_TIME_FOR_BUILDING * clock.left_to_compare, spare_s) * threads / clock.schedule.finalist_s
    unbuilt = {kernel for kernel in _kernels_in(lists) if not shippable(run, kernel).is_whole()}

    def shortened(shortlist: Shortlist, most: int) -> Shortlist:
        late = [kernel for kernel in shortlist.kernels if kernel in unbuilt][most:]
        return replace(shortlist, kernels=[kernel for kernel in shortlist.kernels if kernel not in late])

    for most in range(max((len(shortlist.kernels) for shortlist in lists), default=0), 0, -1):
        lists = [shortened(shortlist, most) for shortlist in lists]
        if len(unbuilt & _kernels_in(lists)) <= affordable:
            break
    return lists
