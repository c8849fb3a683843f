"""All that defines a user's op. Runs and libraries carry it, so they do not need the op's folder.

Libraries store a digest of it, so a new field must have a default, which is left out of the JSON.
"""

from enum import StrEnum

import msgspec

from tiletune.core.dtypes import DType
from tiletune.ops.cases import Magnitude
from tiletune.system.files import digest
from tiletune.system.records import Record, to_builtins


class Tensor(Record, frozen=True, tag_field="role", omit_defaults=True):
    name: str
    shape: list[str | int]  # each dimension is a formula of the sizes, or a fixed length
    dtype: DType | None  # None stands for the problem's type
    optional: bool = False
    zeroed: bool = False  # before the first launch
    tolerance: float | None = None  # in place of the op's


class Input(Tensor, frozen=True, tag="input"):
    pass


class Output(Tensor, frozen=True, tag="output"):
    pass


class InPlace(Tensor, frozen=True, tag="in_place"):
    pass


class Workspace(Tensor, frozen=True, tag="workspace"):
    """The caller does not pass it, and its dimensions may depend on the axes."""


class Scalar(Record, frozen=True, tag_field="role", tag="scalar", omit_defaults=True):
    name: str
    value: int | float | str  # text is the name of the size that the scalar tells
    dtype: DType = DType.FP32  # of a Triton kernel's parameter. A HIP kernel states its own.


Argument = Input | Output | InPlace | Workspace | Scalar


class DeclaredAxis(Record, frozen=True, omit_defaults=True):
    name: str
    fallback: int | bool | str
    names: list[str] = msgspec.field(default_factory=list)  # its values, if those are text


NULL = "None"  # as a parameter's value, a null pointer


class Parameter(Record, frozen=True, omit_defaults=True):
    """What a launch passes to its kernel."""

    value: str | float  # the name of an argument, a formula, a fraction, or NULL
    name: str = ""  # in a Triton kernel
    is_constant: bool = False  # whether that is compiled for its value


class Launch(Record, frozen=True, omit_defaults=True):
    """The grid, the block and the bytes are formulas of the sizes and axes."""

    grid: list[str]
    block: list[str]
    shared_bytes: str
    kernel: str = ""  # by default the op's namesake, over a `Config`
    parameters: list[Parameter] | None = None  # by default the op's arguments, and then its sizes


class Reference(Record, frozen=True, omit_defaults=True):
    file: str
    source: str
    tolerance: int | float
    takes_torch: bool = False
    generator: str = ""  # the function that makes inputs, if there is one


class Language(StrEnum):
    HIP = "hip"
    TRITON = "triton"


class Definition(Record, frozen=True, omit_defaults=True):
    name: str
    dtypes: list[DType]
    sizes: list[str]
    arguments: list[Argument]
    axes: list[DeclaredAxis]
    supports: list[str]
    launch: Launch
    probes: list[list[int]]
    flops: str
    kernel: str  # its source, with its own headers inlined
    reference: Reference
    further_launches: list[Launch] = msgspec.field(default_factory=list)
    macros: dict[str, str] = msgspec.field(default_factory=dict)  # each with an axis, T or a formula of the axes
    cpp_types: dict[DType, str] = msgspec.field(default_factory=dict)  # what T is, where the user has named it
    skipped_magnitudes: list[Magnitude] = msgspec.field(default_factory=list)
    language: Language = Language.HIP
    modules: dict[str, str] = msgspec.field(default_factory=dict)  # the sources that a Triton file imports, by name
    kernel_file: str = ""  # its name, if that is not the op's

    @property
    def launches(self) -> list[Launch]:
        return [self.launch, *self.further_launches]

    @property
    def kernel_label(self) -> str:
        """What a compiler's messages call the kernel's file."""
        return self.kernel_file or f"{self.name}.{'py' if self.language is Language.TRITON else 'hip'}"

    @property
    def digest(self) -> str:
        return digest(to_builtins(self))

    def is_same_op(self, other: "Definition") -> bool:
        """The file's name only labels messages, and release 1 did not store it."""
        return msgspec.structs.replace(self, kernel_file=other.kernel_file) == other
