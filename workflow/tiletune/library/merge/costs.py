"""Which fit of the cost model a library carries after a run. Both the benchmark stage and the merge go by this."""

from collections.abc import Iterable
from dataclasses import replace

from tiletune.core.problem import Variant
from tiletune.library.logic import Logic
from tiletune.library.merge.contest import why_stale
from tiletune.store.manifests import CostFit
from tiletune.store.run import Run
from tiletune.targets.device import Device


def is_due(run: Run, before: Logic, winners: Logic, variant: Variant, device: Device) -> bool:
    """Each day's fit differs a little. It waits for a row to change, so that noise alone makes no new library."""
    if not any(run.ops.served(kernel) == variant for kernel in before.cost_factors):
        return True
    is_pruned = run.settings.merge.prune_loss is not None  # then a row's kernel is not its winner
    pairs = ((before.rows.get(row.problem), row) for row in winners.rows_of(variant))
    return any(
        not old or why_stale(old, run, device) or not (is_pruned or old.kernel == new.kernel) for old, new in pairs
    )


def with_costs(before: Logic, logic: Logic, fits: Iterable[CostFit], device: Device) -> Logic:
    """Without a new fit, a variant keeps its old one, unless that is from another model of card."""
    new = {fit.variant: fit for fit in fits}
    on_this_card = {problem.variant for problem, row in before.rows.items() if row.device.card == device.card}
    factors = {}
    for kernel in logic.kernels():
        variant = logic.ops.served(kernel)
        if fit := new.get(variant):
            factors[kernel] = fit.factors.get(kernel.name) if fit.is_trusted else None
        elif variant in on_this_card:
            factors[kernel] = before.cost_factors.get(kernel)
    return replace(logic, cost_factors={kernel: each for kernel, each in factors.items() if each})
