"""The C++ phrases that the templates of a user's op are filled with."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tiletune.core.dtypes import DType
from tiletune.core.problem import AxisValue, Instance, Parameters
from tiletune.ops.declared.cpp import for_the_emulator, to_cpp
from tiletune.ops.declared.definition import NULL, Definition, Launch, Parameter, Tensor
from tiletune.ops.declared.signature import Signature, stride_name
from tiletune.ops.expressions import TextValues, value_of
from tiletune.ops.vocabulary import names_for
from tiletune.targets import AMD, Target

TYPE, CONFIG = "T", "Config"  # as a launch's `kernel` and the macros name them
_ONLY_FOR_A_GPU = re.compile(r"\b(asm|__asm|__asm__|__builtin_amdgcn_\w+)\b")


@dataclass(frozen=True)
class SignatureSource:
    """For code that has the sizes in an array `sizes`."""

    signature: Signature

    def formula(self, text: str | int) -> str:
        return to_cpp(str(text), {name: f"sizes[{place}]" for place, name in enumerate(self.signature.sizes)}, {}, {})

    def strided_mask(self, tensor: Tensor) -> int:
        return sum(1 << dimension for dimension in self.signature.strided_dimensions(tensor))


@dataclass(frozen=True)
class InstanceSource:
    """For code that has a `call`, as in kernels/declared/launcher.hpp."""

    definition: Definition
    signature: Signature
    instance: Instance
    target: Target
    texts: TextValues

    @cached_property
    def constants(self) -> Parameters:
        return names_for(self.instance.variant, self.target) | self.instance.parameters

    @property
    def kernel_file(self) -> str:
        return for_the_emulator(self.definition.kernel) if self.target.emulated else self.definition.kernel

    @property
    def emulated_amd_macros(self) -> list[str]:
        """A kernel should take the branches that it takes on the GPU, unless those may hold what only a GPU runs."""
        kernel, architecture = self.definition.kernel, self.target.architecture
        if not self.target.emulated or (_ONLY_FOR_A_GPU.search(kernel) and "TILETUNE_EMULATOR" not in kernel):
            return []
        return ["__HIP_PLATFORM_AMD__", "__HIPCC__", f"__{architecture}__", f"__{architecture[:-2].upper()}__"]

    @property
    def lacks_hip(self) -> bool:
        """Whether our headers stand in for HIP's."""
        return self.target.platform is not AMD

    @property
    def element_type(self) -> str:
        dtype = self.instance.dtype
        ours = f"{dtype}_t" if dtype.is_integer else f"tiletune::Number<tiletune::{dtype}>"
        return self.definition.cpp_types.get(dtype, ours)

    @property
    def macros(self) -> dict[str, str]:
        """Their values are plain, so that `#if` and `#pragma unroll` can read them."""
        return {name: self._word(text) or self._number(text) for name, text in self.definition.macros.items()}

    def formula(self, text: str | int) -> str:
        return to_cpp(str(text), self._variables, self.constants, self.texts)

    def sides(self, formulas: Iterable[str]) -> str:
        return f"{{{', '.join(map(self.formula, [*formulas, '1', '1'][:3]))}}}"

    def bytes_of(self, tensor: Tensor) -> str:
        return " * ".join([str(self.dtype_of(tensor).bytes), *map(self.formula, tensor.shape)])

    def dtype_of(self, tensor: Tensor) -> DType:
        return tensor.dtype or self.instance.dtype

    def kernel(self, launch: Launch) -> str:
        """With the instance's values in its template arguments."""
        name, bracket, arguments = (launch.kernel or f"{self.definition.name}<{CONFIG}>").partition("<")
        return name + bracket + re.sub(r"\w+", lambda word: self._word(word[0]) or word[0], arguments)

    def parameters(self, launch: Launch) -> list[str]:
        return [cpp for _, cpp in self._passed(launch)]

    def described_parameters(self, launch: Launch) -> list[tuple[str, bool]]:
        """Each as op.yaml has it, and whether it is a pointer."""
        tensors = (*self.signature.tensors, *self.signature.workspaces)
        pointers = {"nullptr", *(self.arguments[each.name] for each in tensors)}
        return [("null" if text == NULL else text, cpp in pointers) for text, cpp in self._passed(launch)]

    @staticmethod
    def quoted(text: str) -> str:
        """For the inside of a string literal."""
        return json.dumps(text, ensure_ascii=False)[1:-1]

    def parameter(self, parameter: Parameter) -> str:
        if isinstance(parameter.value, float):
            return repr(parameter.value)
        if parameter.value == NULL:
            return "nullptr"
        return self.arguments.get(parameter.value) or self.formula(parameter.value)

    @cached_property
    def arguments(self) -> dict[str, str]:
        signature = self.signature
        return {
            **{each.name: f"call.args.tensors[{place}].data" for place, each in enumerate(signature.tensors)},
            **{each.name: f"call.workspaces[{place}]" for place, each in enumerate(signature.workspaces)},
            **{each.name: f"call.args.scalars[{place}]" for place, each in enumerate(signature.scalars)},
        }

    @cached_property
    def _variables(self) -> dict[str, str]:
        variables = {name: f"call.sizes[{place}]" for place, name in enumerate(self.signature.sizes)}
        for place, tensor in enumerate(self.signature.tensors):
            for dimension in range(-(rank := len(tensor.shape)), rank):
                variables[stride_name(tensor, dimension)] = f"call.strides[{place}][{dimension % rank}]"
        return variables

    def _passed(self, launch: Launch) -> list[tuple[str, str]]:
        """With the C++ of each. By default they are the op's arguments, and then the sizes that no scalar passes."""
        if launch.parameters is not None:
            return [(str(each.value), self.parameter(each)) for each in launch.parameters]
        told = [scalar.value for scalar in self.signature.scalars]
        sizes = [(size, self._variables[size]) for size in self.signature.sizes if size not in told]
        return [*((each.name, self.arguments[each.name]) for each in self.definition.arguments), *sizes]

    def _word(self, name: str) -> str | None:
        if name in self.instance.parameters or name == "wave_size":
            return _spelled(self.constants[name])
        return {TYPE: self.element_type, CONFIG: f"{self.instance.name}_axes"}.get(name)

    def _number(self, text: str) -> str:
        self.formula(text)  # which refuses a fraction
        return _spelled(int(value_of(text, self.constants, self.texts)))


def _spelled(value: AxisValue) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"({value})" if isinstance(value, int) and value < 0 else str(value)
