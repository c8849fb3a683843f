"""Runs launchers on allocations of exactly their operands' size, so that a memory checker sees any overreach."""

import ctypes
import pickle
import sys
from pathlib import Path

from tiletune import abi
from tiletune.bench.device import Device


def tensor(device, operand):
    size = 2 * ((operand.lines - 1) * operand.pitch + operand.length)
    address = device.allocate(size, 0x2C)
    order = -1 if operand.transposed else 1
    return abi.tensor(address, operand.dtype, (operand.lines, operand.length)[::order], (operand.pitch, 1)[::order])


harness, work = pickle.loads(Path(sys.argv[1]).read_bytes())
device, launches = Device(harness), 0
device.open(device.cards[0])
for candidate, case in work:
    launcher = abi.load_launcher(candidate.module, candidate.symbol)
    args = abi.args([tensor(device, operand) if operand else abi.Tensor() for operand in case.operands], case.scalars)
    if launcher.supports(args):
        workspace = device.allocate(launcher.workspace(args) or 1, 0)
        device.call("run", ctypes.byref(launcher), ctypes.byref(args), workspace)
        launches += 1
print(f"{launches} launches")
