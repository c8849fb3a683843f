"""How many instances a round of a time budget has room for."""

from collections.abc import Sequence

from tiletune.formats.limits import MOST_BUDGET
from tiletune.store.manifests import Sample
from tiletune.store.schedule import Clock

_FIRST_ROUND = 0.6  # of an even share, so that even a host that is slower than forecast gets all of it timed


def instances_in_time(clock: Clock, rounds: int, earlier: Sequence[Sample], screened_rounds: int) -> int | None:
    """The rounds that are left share the time evenly. None means that the budget is no time."""
    if clock.schedule is None:
        return None
    screened = sum(len(sample.picks) for sample in earlier[:screened_rounds])
    pending = sum(len(sample.picks) for sample in earlier[screened_rounds:])
    instance_s, done = clock.schedule.instance_s, 0.0
    if screened:
        # The next round has been compiling while the last one was timed.
        done = sum(len(sample.picks) for sample in earlier[screened_rounds : screened_rounds + 1]) / 2
        instance_s = (clock.used_s - earlier[0].sampled_at_s) / (screened + done)
    room = (clock.left_to_screen / instance_s - (pending - done)) / (rounds - len(earlier))
    if not earlier and rounds > 1:
        room *= _FIRST_ROUND
    return 0 if clock.left_to_compile <= 0 else max(0, min(round(room), MOST_BUDGET // rounds))
