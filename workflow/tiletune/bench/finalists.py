"""Builds each problem's finalists as they would ship."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tiletune.bench.cost_fit import fit_costs, screened_times, times_to_fit
from tiletune.bench.covering import covering_shortlists
from tiletune.bench.late_builds import as_unfit
from tiletune.bench.shortlists import by_urgency, shortlists
from tiletune.build.backends import Backends
from tiletune.build.shippable import build_alone, shippable
from tiletune.compilers.command import CompilerKilledError
from tiletune.core.errors import InputError
from tiletune.core.problem import Instance, Variant
from tiletune.core.shards import in_turns
from tiletune.library.logic import Logic, Purpose, fallback_kernels
from tiletune.store.history import History
from tiletune.store.manifests import SCREENED, CostFit, Finalists, Need, Shortlist
from tiletune.store.run import Run
from tiletune.store.schedule import HURRIED_SHARE, UNLIMITED, Clock, Schedule

_TIME_FOR_BUILDING = 0.4  # of what a time budget has left for building and comparing
_TIME_FOR_LATE_BUILDS = 0.6  # likewise, where the two overlap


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
        by_rank = in_turns(shortlist.kernels for shortlist in shortlists(run, history, incumbents))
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
    builds_late: bool = False,
    has_screened: bool = True,
) -> Finalists:
    """`history` includes this run's screens. With `builds_late`, the final comparison builds the challengers."""
    barred = history.barred()
    lists = _within_time(run, shortlists(run, history, incumbents), threads, clock, builds_late)
    lists, fits = with_covering(run, history, incumbents, lists, _spare_lists(lists, threads, clock), has_screened)
    listed = {kernel for shortlist in lists for kernel in shortlist.kernels}
    fallbacks, kept = needed_fallbacks(run, incumbents), indispensable(run, incumbents)
    needed = {*fallbacks, *incumbents.kernels(), *listed}
    needed -= {kernel for kernel in incumbents.kernels() if kernel.name in barred and kernel not in fallbacks}
    late = [kernel for kernel in _in_order_of_use(run, lists) if builds_late and kernel.name not in kept]
    early = sorted(needed.difference(late))
    errors = build_alone(run, Backends.for_run(run), early, threads)
    for name, error in errors.items():
        if isinstance(error, CompilerKilledError) and (not last_try or name in kept):
            raise error
    # The final comparison gives up a user's op whose fallback kernel fails, and goes on with the others.
    for name in errors.keys() & {kernel.name for kernel in fallbacks if kernel.op not in run.ops.definitions}:
        raise InputError(f"the fallback kernel {name} does not compile:\n{errors[name]}")
    # A kernel that the library needs stays even if it spills.
    doubtful = (kernel for kernel in early if kernel.name in errors or kernel.name not in kept)
    unfit = {kernel: found for kernel in doubtful if (found := as_unfit(run, kernel, errors.get(kernel.name)))}
    return Finalists(
        barred=sorted(barred),
        failures=[each.failure for each in unfit.values() if each.failure],
        problems=[replace(each, kernels=[kernel for kernel in each.kernels if kernel not in unfit]) for each in lists],
        built=[kernel for kernel in early if kernel.name not in errors],
        late=late,
        fits=[
            replace(fit, factors={it.name: fit.factors[it.name] for it in sorted(needed) if it.name in fit.factors})
            for fit in fits
        ],
    )


def _in_order_of_use(run: Run, lists: list[Shortlist]) -> list[Instance]:
    kernels = {shortlist.problem: shortlist.kernels for shortlist in lists}
    problems = by_urgency(run, {shortlist.problem: shortlist.need for shortlist in lists})
    return list(dict.fromkeys(kernel for problem in problems for kernel in kernels[problem]))


def with_covering(
    run: Run,
    history: History,
    incumbents: Logic,
    lists: list[Shortlist],
    most_added: int | None = None,
    has_screened: bool = True,
) -> tuple[list[Shortlist], list[CostFit]]:
    """Fits the cost model of each variant. Only one that has proved itself may choose covering kernels."""
    barred, fits, by_variant = history.barred(), [], []
    leaders = {*incumbents.kernels(), *(kernel for shortlist in lists for kernel in shortlist.kernels[:1])}
    screened = {variant: screened_times(history, variant) for variant in sorted({it.variant for it in run.problems})}
    for variant, times in screened.items():
        if fit := fit_costs(run.ops, run.target, variant, times_to_fit(variant, screened)):
            fits.append(fit)
        is_covered = _is_covered(variant, lists, incumbents, has_screened)
        if fit and fit.is_trusted and run.settings.wants_covering and most_added != 0 and not is_covered:
            own = {kernel for kernel in leaders if run.ops.served(kernel) == variant and kernel.name not in barred}
            by_variant.append(covering_shortlists(run, fit, times, own, incumbents))
    # A variant's first ones gain the most, so the variants take turns in case time runs out.
    listed = {shortlist.problem for shortlist in lists}
    added = [shortlist for shortlist in in_turns(by_variant) if shortlist.problem not in listed]
    return [*lists, *added[:most_added]], fits


def _spare_lists(lists: list[Shortlist], threads: int, clock: Clock) -> int | None:
    """How many covering lists fit in the time that the tuned problems are not expected to need."""
    if clock.schedule is None:
        return None
    list_s = max(clock.schedule.finalist_s / threads, HURRIED_SHARE * clock.schedule.problem_s)
    return max(0, int((clock.left_to_compare - _expected_seconds(lists, clock.schedule)) / list_s))


def _expected_seconds(lists: list[Shortlist], schedule: Schedule) -> float:
    return schedule.problem_s * sum(shortlist.need is not Need.SETTLED for shortlist in lists)


def _is_covered(variant: Variant, lists: list[Shortlist], incumbents: Logic, has_screened: bool) -> bool:
    """A run that has screened nothing, or has found no challenger, leaves the covering rows as they are."""
    is_settled = not has_screened or all(each.need is Need.SETTLED for each in lists if each.problem.variant == variant)
    return is_settled and any(row.purpose is Purpose.COVERING for row in incumbents.rows_of(variant))


def _within_time(run: Run, lists: list[Shortlist], threads: int, clock: Clock, builds_late: bool) -> list[Shortlist]:
    """Leaves out the last of each list, until the rest can be built in time. Each keeps its best new kernel."""
    if clock.schedule is None:
        return lists
    # A runner-up is not worth another problem's turn.
    spare_s = clock.left_to_compare - HURRIED_SHARE * _expected_seconds(lists, clock.schedule)
    building_s = min(_TIME_FOR_BUILDING * clock.left_to_compare, spare_s)
    if builds_late:
        building_s = _TIME_FOR_LATE_BUILDS * clock.left_to_compare
    affordable = building_s * threads / clock.schedule.finalist_s
    unbuilt = {kernel for shortlist in lists for kernel in shortlist.kernels if not shippable(run, kernel).is_whole()}

    def shortened(shortlist: Shortlist, most: int) -> Shortlist:
        late = [kernel for kernel in shortlist.kernels if kernel in unbuilt][most:]
        return replace(shortlist, kernels=[kernel for kernel in shortlist.kernels if kernel not in late])

    for most in range(max((len(shortlist.kernels) for shortlist in lists), default=0), 0, -1):
        lists = [shortened(shortlist, most) for shortlist in lists]
        if len(unbuilt & {kernel for shortlist in lists for kernel in shortlist.kernels}) <= affordable:
            break
    return lists
