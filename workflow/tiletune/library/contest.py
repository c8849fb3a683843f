"""What a final comparison means for a row. Both the benchmark stage and the merge go by this."""

import math

from tiletune.files import Json
from tiletune.library.logic import Row
from tiletune.problem import Instance, Problem
from tiletune.run import Run
from tiletune.store import OK, TIMING_PROTOCOL


def card_of(device: str) -> str:
    return device.partition(", driver ")[0]


def why_stale(row: Row, run: Run, device: str) -> str | None:
    """What has changed since the row was timed."""
    if card_of(row.device) != card_of(device):
        return "device"
    if row.protocol != TIMING_PROTOCOL:
        return "timing protocol"
    if row.build != run.build_of(row.kernel):
        return "compiler" if row.compiler != run.toolchain.version else "kernel source or flags"
    return "driver" if row.device != device else None


def verified_rows(run: Run, race: Json, barred: set[str]) -> dict[Instance, Row]:
    """A row for each kernel of a race that verified there, has a real time, and has failed nowhere."""
    rows = {}
    for entry in race["entries"]:
        kernel, result = Instance(**entry["kernel"]), entry["result"]
        if result["status"] == OK and kernel.name not in barred and 0.001 <= (result["time_us"] or 0) < math.inf:
            rows[kernel] = Row(
                problem=Problem(**race["problem"]),
                kernel=kernel,
                time_us=round(result["time_us"], 3),
                noise=round(result["noise"], 4),
                vendor_us=race["vendor_us"] and round(race["vendor_us"], 3),
                run=run.name,
                device=result["device"],
                protocol=TIMING_PROTOCOL,
                compiler=run.toolchain.version,
                build=run.build_of(kernel),
            )
    return rows


def winner(field: dict[Instance, Row], incumbent: Row | None, min_gain: float) -> Row:
    """The fastest, unless the incumbent is in the field and not clearly beaten."""
    fastest = min(field.values(), key=lambda row: (row.time_us, row.kernel))
    defender = field.get(incumbent.kernel) if incumbent else None
    return defender if defender and not fastest.clearly_beats(defender, min_gain) else fastest


def has_regressed(old: Row, new: Row, loss: float) -> bool:
    if card_of(old.device) != card_of(new.device) or old.protocol != new.protocol:
        return False
    slowdown = new.time_us / old.time_us
    # The two times are from different days. If the vendor's has grown too, on the same driver, the card is throttling.
    if old.device == new.device and old.vendor_us and new.vendor_us:
        slowdown /= max(1, new.vendor_us / old.vendor_us)
    return slowdown > 1 + max(loss, 2 * (old.noise + new.noise))
