"""Instructions whose arithmetic tinygrad gets right, but whose operands it looks for in the wrong place.

tinygrad runs a copy of such an instruction on a spare register file, into which the operands have been moved.
"""

import ctypes as c
import re
from typing import NamedTuple

import numpy as np

from isa.supplied_matrix import Product
from isa.tinygrad_checkout import Compiled
from isa.wave import FIRST_VGPR, VECTOR_REGISTERS, VGPR_BUFFER

FIRST_UPPER_HALF = 128  # on RDNA, a short 16-bit instruction takes v128 to mean the upper half of v0
NO_SCALAR_BASE = 0x7F
ROOM = 16  # registers for each operand in the spare file


class Operand(NamedTuple):
    field: str
    count: int = 1
    in_agprs: bool = False

    @property
    def is_source(self):
        """Whether the field may also name a scalar register or a constant."""
        return self.field.startswith("src")


def moved_step(instruction, instruction_set):
    """None where tinygrad finds the operands by itself."""
    name, product = instruction.name, Product.named(instruction.name)
    if product and product.unit == "mfma" and instruction["acc"]:  # it reads VGPRs for inputs in AGPRs
        inputs = [Operand(f"src{side}", 4, instruction["acc"] >> side & 1) for side in range(2)]
        sums = [Operand(field, 4, instruction["acc_cd"]) for field in ("src2", "vdst")]
        return _moved(instruction, instruction.with_fields(acc=0, acc_cd=0), instruction_set, inputs + sums)
    if product and product.unit == "wmma" and instruction["src2"] < FIRST_VGPR:  # it reads VGPRs for a constant
        operands = [Operand(field, 8) for field in ("src0", "src1", "src2", "vdst")]
        return _moved(instruction, instruction, instruction_set, operands)
    if name.startswith("ds_write") and instruction["acc"]:  # it reads VGPRs for data in AGPRs
        operands = [Operand("addr"), Operand("data0", 4, in_agprs=True), Operand("data1", 4, in_agprs=True)]
        return _moved(instruction, instruction.with_fields(acc=0), instruction_set, operands)
    if instruction_set == "cdna" and name.startswith("flat_"):  # it adds a scalar base, which they do not have
        return _in_place_of_it(instruction.with_fields(saddr=NO_SCALAR_BASE), instruction_set)
    if instruction_set == "cdna" and re.fullmatch(r"v_.*16.*_e32", name) and not instruction.has("vsrc0"):
        operands = [Operand(field) for field in ("src0", "vsrc1", "vdst") if instruction.has(field)]
        operands = [each for each in operands if not each.is_source or instruction[each.field] >= FIRST_VGPR]
        if any(instruction[each.field] % FIRST_VGPR >= FIRST_UPPER_HALF for each in operands):  # it follows RDNA
            return _moved(instruction, instruction, instruction_set, operands)
    return None


def _in_place_of_it(changed, instruction_set):
    compiled, code = Compiled.of(changed, instruction_set), c.create_string_buffer(changed.code, 32)

    def run(wave):
        wave.counter[0] = c.addressof(code)
        compiled(wave)

    return run


def _moved(original, template, instruction_set, operands):
    places = {operand: ROOM * place for place, operand in enumerate(operands)}
    fields = {operand.field: place + FIRST_VGPR * operand.is_source for operand, place in places.items()}
    changed = template.with_fields(**fields)
    compiled, code = Compiled.of(changed, instruction_set), c.create_string_buffer(changed.code, 32)

    def registers(wave, operand):
        number = original[operand.field]
        if operand.is_source and number < FIRST_VGPR:
            return np.tile(wave.source(number), (operand.count, 1))
        return wave.file(operand.in_agprs)[number % VECTOR_REGISTERS :][: operand.count]

    def run(wave):
        spare = np.zeros((ROOM * len(operands), wave.size), np.uint32)
        for operand, place in places.items():
            values = registers(wave, operand)
            spare[place:][: len(values)] = values
        buffers = list(wave.buffers)
        buffers[VGPR_BUFFER], wave.counter[0] = spare.ctypes.data, c.addressof(code)
        compiled.run_on(buffers)
        for operand, place in places.items():
            if operand.field == "vdst":
                registers(wave, operand)[:] = spare[place:][: operand.count]

    return run
