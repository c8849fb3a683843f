"""`tiletune export` for a program that keeps its own Triton kernel, and only takes the winners' configs."""

from pathlib import Path

from tiletune.cli.output import say
from tiletune.core.errors import InputError, nearest_name
from tiletune.formats.exports.triton_configs import Winner, configs_text
from tiletune.formats.exports.vllm_moe import moe_files
from tiletune.library.logic import Logic, read_library
from tiletune.ops.declared.triton import TritonOp
from tiletune.system.files import write_text


def export_configs(folder: Path, op_name: str | None, moe_folder: Path | None) -> None:
    logic = read_library(folder)
    op = _chosen_op(logic, folder, op_name)
    rows = [row for problem, row in sorted(logic.rows.items()) if problem.op == op.name]
    winners = [Winner(row.problem, row.kernel, row.time_us, row.device.card) for row in rows]
    if moe_folder is None:
        print(configs_text(op, logic.target, winners))
        return
    for name, text in moe_files(op, logic.target, winners).items():
        write_text(moe_folder / name, text)
        say(f"Wrote {moe_folder / name}.")


def _chosen_op(logic: Logic, folder: Path, name: str | None) -> TritonOp:
    tuned = {problem.op for problem in logic.rows}
    ops = {op.name: op for op in logic.ops.values() if isinstance(op, TritonOp) and op.name in tuned}
    if not ops:
        raise InputError(f"{folder} has no rows of an op that is written in Triton.")
    if name is None and len(ops) > 1:
        raise InputError(f"{folder} has several Triton ops. Choose one with --op: {', '.join(ops)}.")
    if name is not None and name not in ops:
        raise InputError(f"--op: {folder} has no Triton op {name!r}. {nearest_name(name, ops)}")
    return ops[name or next(iter(ops))]
