"""The users' ops that a library carries, so that it can be read, verified and rebuilt without their folders."""

from tiletune.errors import InputError
from tiletune.files import Json, digest
from tiletune.ops import BUILT_IN, OPS
from tiletune.ops.declared import DeclaredOp
from tiletune.problem import Instance


def op_entry(definition: Json) -> Json:
    return {"digest": digest(definition), "definition": definition}


def carried_ops(document: Json) -> Json:
    for name, entry in document.get("ops", {}).items():
        if entry != op_entry(entry["definition"]) or entry["definition"].get("name") != name or name in BUILT_IN:
            raise InputError(f"ops.{name} has been edited. Restore it, and change the op's own folder instead.")
    return {name: entry["definition"] for name, entry in document.get("ops", {}).items()}


def still_exists(kernel: Instance, carried: Json) -> bool:
    """Whether a kernel of the carried definitions is one of today's too, for the same arguments."""
    if not isinstance(op := OPS[kernel.op], DeclaredOp):
        return True
    axes = op.families[kernel.family].axes
    return (
        op.interface == DeclaredOp(carried[op.name]).interface
        and kernel.dtype in op.dtypes
        and kernel == op.families[kernel.family].instance(kernel.variant, kernel.parameters)
        and all(axis.allows(kernel.parameters.get(axis.name, axis.default)) for axis in axes)
    )
