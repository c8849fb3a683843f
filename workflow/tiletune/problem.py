"""What is tuned for, and what is tuned."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

# In the order of tiletune_dtype in the C ABI.
DTYPE_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "fp64": 8, "fp8": 1, "bf8": 1, "int8": 1}
FULL_ALIGNMENT = 16


class Variant(NamedTuple):
    """The problems that one kernel can serve share these."""

    op: str
    dtype: str
    layout: str

    def __str__(self) -> str:
        return "_".join(self)


@dataclass(frozen=True, order=True)
class Problem:
    """C (m x n) = A (m x k) B (k x n). `alignment` is the bytes, up to 16, that A's and B's lines start and end on."""

    op: str
    dtype: str
    layout: str
    m: int
    n: int
    k: int
    batch: int = 1
    alignment: int = FULL_ALIGNMENT
    beta_zero: bool = True

    @property
    def variant(self) -> Variant:
        return Variant(self.op, self.dtype, self.layout)

    @property
    def key(self) -> str:
        sizes = f"{self.m}x{self.n}x{self.k}x{self.batch}"
        return f"{self.variant}_{sizes}_align{self.alignment}_beta{int(not self.beta_zero)}"

    @staticmethod
    def from_key(key: str) -> "Problem":
        op, dtype, layout, sizes, alignment, beta = key.rsplit("_", 5)
        m, n, k, batch = map(int, sizes.split("x"))
        return Problem(op, dtype, layout, m, n, k, batch, int(alignment.removeprefix("align")), beta == "beta0")

    def __str__(self) -> str:
        batch = f" batch {self.batch}" if self.batch > 1 else ""
        return f"{self.m}x{self.n}x{self.k}{batch} {self.dtype} {self.layout}"


@dataclass(frozen=True, order=True)
class Instance:
    """One kernel. Its name follows from the rest, and is its identity and its C symbol."""

    name: str
    op: str
    dtype: str
    layout: str
    family: str
    parameters: dict[str, Any] = field(compare=False)

    @property
    def variant(self) -> Variant:
        return Variant(self.op, self.dtype, self.layout)


def alignment_of(dtype: str, *extents: int) -> int:
    """The alignment of lines whose lengths and pitches, in elements, are `extents`."""
    bits = FULL_ALIGNMENT
    for extent in extents:
        bits |= extent * DTYPE_BYTES[dtype]
    return bits & -bits
