"""What is tuned for, and what is tuned."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache, cached_property
from typing import NamedTuple

from tiletune.core.dtypes import DType, Types

FULL_ALIGNMENT = 16
PLAIN_OP = "gemm_universal"
ROUTED_OP = "routed_gemm"
EVEN_LOAD = (1,)
ROW_MAJOR = "r"  # the one layout of an op that is no GEMM
SIZE_COLUMNS = ("m", "n", "k", "batch")  # a table has these for an op's first four dimensions, whatever their names

AxisValue = int | bool | str
Parameters = dict[str, AxisValue]


class EpilogueOp(StrEnum):
    """The members are in the order of tiletune_step in the C ABI."""

    ADD = "add"
    MULTIPLY = "multiply"
    BIAS = "bias"
    RELU = "relu"
    GELU = "gelu"
    SILU = "silu"
    SWIGLU = "swiglu"
    GEGLU = "geglu"
    CLAMPED_SWIGLU = "clamped_swiglu"

    @property
    def is_gated(self) -> bool:
        """Whether it makes one column from two neighbouring ones, and so halves the output's width."""
        return self in (EpilogueOp.SWIGLU, EpilogueOp.GEGLU, EpilogueOp.CLAMPED_SWIGLU)

    @property
    def takes_tensor(self) -> bool:
        return self in (EpilogueOp.ADD, EpilogueOp.MULTIPLY, EpilogueOp.BIAS)


ACTIVATIONS = tuple(op for op in EpilogueOp if not op.takes_tensor)


class Sizes(Mapping[str, int]):
    """The size of each of an op's dimensions, by name and in the op's order. It never changes."""

    def __init__(self, /, **sizes: int) -> None:
        self._sizes = sizes

    def __getitem__(self, name: str) -> int:
        return self._sizes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def __hash__(self) -> int:
        return hash(frozenset(self._sizes.items()))

    def __lt__(self, other: "Sizes") -> bool:
        return self.padded < other.padded

    def __repr__(self) -> str:
        return f"Sizes({', '.join(f'{name}={size}' for name, size in self.items())})"

    @cached_property
    def padded(self) -> tuple[int, ...]:
        """The sizes in order, and then ones until each of SIZE_COLUMNS has a value."""
        return (*self._sizes.values(), *[1] * (len(SIZE_COLUMNS) - len(self)))

    def changed(self, /, **sizes: int) -> "Sizes":
        return Sizes(**{**self._sizes, **sizes})


class Variant(NamedTuple):
    """What all problems that one kernel can serve have in common."""

    op: str
    types: Types
    layout: str

    @property
    def dtype(self) -> DType:
        return self.types.dtype

    @property
    def out_dtype(self) -> DType:
        return self.types.out_dtype

    @property
    def title(self) -> str:
        return f"{self.op} {self.types} {self.layout}"

    @cache  # noqa: B019, since there are few variants, and a run's results name them 100,000 times
    def __str__(self) -> str:
        """The start of each of its kernels' names."""
        return self.title.replace(" ", "_")


@dataclass(frozen=True, order=True)
class Problem:
    """One shape of one op. A GEMM is C (m x n) = A (m x k) B (k x n)."""

    op: str
    types: Types
    layout: str
    sizes: Sizes
    alignment: int = FULL_ALIGNMENT  # the bytes, up to 16, on which each line of the inputs starts and ends
    beta_zero: bool = True
    epilogue: tuple[EpilogueOp, ...] = ()
    expert_load: tuple[int, ...] = ()  # each group's share of the rows, or EVEN_LOAD. Without it, the op chooses.

    @property
    def variant(self) -> Variant:
        return Variant(self.op, self.types, self.layout)

    @property
    def dtype(self) -> DType:
        return self.types.dtype

    @cached_property
    def key(self) -> str:
        """Identifies the problem in stored files. Keys are only ever compared, and never taken apart."""
        sizes = "x".join(map(str, self.sizes.padded))
        call = f"{self.variant}_{sizes}_align{self.alignment}_beta{int(not self.beta_zero)}"
        return "+".join([f"{call}_load{self._load_name}" if self.expert_load else call, *self.epilogue])

    @property
    def without_load(self) -> "Problem":
        """What a dispatcher can see of it. The load lies in device memory."""
        return replace(self, expert_load=()) if self.expert_load else self

    @property
    def title(self) -> str:
        """Tells it from every other problem, which its shorter `str` does not."""
        return f"{self}{self._fine_print}"

    @property
    def traits(self) -> str:
        """The title without the sizes."""
        return self._described([]) + self._fine_print

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        m, n, k, batch, *further = self.sizes.padded
        if further:
            return self._described(["x".join(map(str, self.sizes.padded))])
        sizes = [f"{m}x{n}" if self.layout == ROW_MAJOR and k == batch == 1 else f"{m}x{n}x{k}"]
        if batch > 1:
            sizes.append(f"batch {batch}")
        return self._described(sizes)

    def _described(self, sizes: list[str]) -> str:
        op = "" if self.op == PLAIN_OP else self.op
        layout = "" if self.layout == ROW_MAJOR else self.layout
        return " ".join(filter(None, [op, *sizes, str(self.types), layout, "+".join(self.epilogue)]))

    @property
    def _fine_print(self) -> str:
        alignment = f", alignment {self.alignment}" if self.alignment < FULL_ALIGNMENT else ""
        load = f", expert load {self._load_name}" if self.expert_load else ""
        return f"{alignment}{'' if self.beta_zero else ', beta not 0'}{load}"

    @property
    def _load_name(self) -> str:
        return "even" if self.expert_load == EVEN_LOAD else f"{zlib.crc32(repr(self.expert_load).encode()):08x}"


@dataclass(frozen=True, order=True)
class Instance:
    """One kernel. Its name follows from the other fields, and is both its identity and its C symbol."""

    name: str
    op: str
    types: Types
    layout: str
    family: str
    parameters: Parameters = field(compare=False)

    @property
    def variant(self) -> Variant:
        return Variant(self.op, self.types, self.layout)

    @property
    def dtype(self) -> DType:
        return self.types.dtype

    @property
    def out_dtype(self) -> DType:
        return self.types.out_dtype


@dataclass(frozen=True)
class Pick:
    """An instance that a run spends budget on."""

    instance: Instance
    problems: list[str]  # the keys of the problems to time it on
    why: str
    deferred: str | None = None  # why the host could not compile it in this run

    def is_for(self, problem: Problem) -> bool:
        """Whether it was picked with this problem in mind."""
        return self.why.endswith(f", for {problem}")


def implied_op(batch: int, has_epilogue: bool) -> str:
    """The op of a shape that names none."""
    if has_epilogue:
        return "gemm_multi_d"
    return "batched_gemm" if batch > 1 else PLAIN_OP


def alignment_of(dtype: DType, *extents: int) -> int:
    """The alignment in bytes of lines whose lengths and pitches, in elements, are `extents`."""
    alignment = FULL_ALIGNMENT
    while alignment > 1 and any(extent * dtype.bits % (8 * alignment) for extent in extents):
        alignment //= 2
    return alignment
