"""What each vendor's compiler says that a kernel uses."""

import re
from typing import NamedTuple

_NVIDIA_REGISTERS, _NVIDIA_WARPS = 16384, 16  # of each of a multiprocessor's four quarters


class Usage(NamedTuple):
    registers: int  # of a thread, the accumulators' included
    accumulator_registers: int
    spilled_bytes: int
    scratch_bytes: int  # spills, and arrays that have no place in registers
    shared_bytes: int  # the static part
    waves_per_simd: int  # as far as the registers allow


def read_ptxas(messages: str) -> dict[str, Usage]:
    """By the kernel's mangled name."""
    found = {}
    for name, text in _sections(r"Compiling entry function '(\S+)'", messages):
        registers, shared = _number(r"Used (\d+) registers", text), _number(r"(\d+) bytes smem", text)
        waves = min(_NVIDIA_WARPS, _NVIDIA_REGISTERS // (32 * 8 * max(1, -(-registers // 8))))
        spilled, scratch = _number(r"(\d+) bytes spill stores", text), _number(r"(\d+) bytes stack frame", text)
        found[name] = Usage(registers, 0, spilled, scratch, shared, waves)
    return found


def read_clang(messages: str) -> dict[str, Usage]:
    """Spilled scalar registers go into lanes of a vector register, so they do not count."""
    found = {}
    for name, text in _sections(r"remark: .*Function Name: (\S+)", messages):
        labels = " VGPRs", " AGPRs", "VGPRs Spill", "ScratchSize [bytes/lane]", "LDS Size [bytes/block]", "[waves/SIMD]"
        vector, accumulator, spills, scratch, shared, waves = (
            _number(rf"{re.escape(label)}: (\d+)", text) for label in labels
        )
        found[name] = Usage(vector + accumulator, accumulator, 4 * spills, scratch, shared, waves)
    return found


def _sections(heading: str, messages: str) -> list[tuple[str, str]]:
    _, *parts = re.split(heading, messages)
    return list(zip(parts[::2], parts[1::2], strict=True))


def _number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    return int(found[1]) if found else 0
