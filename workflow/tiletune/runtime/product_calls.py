"""Runs a GEMM on arrays of any kind, through ctypes. It checks everything, and explains each mistake."""

from typing import Any

from tiletune.core import abi
from tiletune.core.dtypes import DType, Scales, Types
from tiletune.core.problem import PLAIN_OP, ROUTED_OP, EpilogueOp
from tiletune.runtime import checks
from tiletune.runtime.arguments import Added, Arguments
from tiletune.runtime.arrays import holds_fp4_pairs
from tiletune.runtime.launches import Launches
from tiletune.runtime.product import (
    Product,
    check_product,
    columns,
    depth,
    factor_names,
    is_microscaled,
    kernel_op,
    result_shape,
    step_codes,
)
from tiletune.runtime.scales import add_scales, possible_kinds
from tiletune.runtime.strides import Layout
from tiletune.targets import Target

ALPHA_AND_BETA = (1.0, 0.0)
_FUSED_OP = "gemm_multi_d"
_WITH_ROW_MAJOR_A = ("grouped_gemm", "gemm_preshuffle", ROUTED_OP)
_PLACE_OF_C, _PLACE_OF_BIAS = 2, 4


class ProductCall:
    """Making one checks the product and adds its tensors to `arguments`, in the order of the C ABI."""

    def __init__(self, target: Target, launches: Launches, arguments: Arguments, product: Product) -> None:
        self._launches, self._arguments, self._product, self._op = launches, arguments, product, kernel_op(product)
        self._types = self._chosen_types()
        if product.op == "gemm_preshuffle":
            _require_shuffled(target, product, self._types.b_dtype)
        self._add_factors()
        self._add_addend()
        out_dtype = arguments.array_type(self._types.out_dtype)
        self._out = arguments.add_output(product.out, result_shape(product), out_dtype, Layout.ROW_MAJOR)
        self._add_further_inputs()
        add_scales(arguments, product, self._types.scales)

    def kernel_name(self) -> str:
        tensors = [each.tensor for each in self._arguments.added]
        block = abi.args(tensors, ALPHA_AND_BETA)  # without a check for overlaps: all meta tensors share one address
        return str(self._launches.select(self._op, self._arguments, block, types=self._types).name.decode())

    def run(self) -> Any:
        product, out = self._product, self._out
        if 0 in out.shape or (product.ends is not None and 0 in product.ends.shape):
            return out
        if product.bias is not None:
            return self._run_with_bias()
        if product.a.shape[-1] > 0 or product.steps:
            self._launches.launch(self._op, self._arguments, (*ALPHA_AND_BETA, *step_codes(product)), types=self._types)
        elif product.ends is not None:
            self._arguments.arrays.clear_grouped_rows(out, product.ends)
        else:
            out[...] = 0
        return out

    def _run_with_bias(self) -> Any:
        """A bias takes a kernel that was tuned with an epilogue if there is one. Otherwise it is a broadcast C."""
        arguments, added, bias = self._arguments, self._arguments.added, self._product.bias
        fused = (*ALPHA_AND_BETA, abi.EPILOGUE_CODES[EpilogueOp.BIAS])
        if self._launches.launch_if_supported(_FUSED_OP, arguments, fused):
            return self._out
        row = added.pop(_PLACE_OF_BIAS).tensor
        repeated = abi.Tensor(row.data, row.dtype, 2, tuple(self._out.shape), (0, row.stride[0]))
        added[_PLACE_OF_C] = Added("bias", repeated)
        if self._launches.launch_if_supported(PLAIN_OP, arguments, (1.0, 1.0)):
            return self._out
        added[_PLACE_OF_C] = Added("c", abi.Tensor())
        self._product = self._product._replace(bias=None)
        return self.run() + bias  # for an empty matrix, or a library of release 1

    def _chosen_types(self) -> Types:
        arguments, product = self._arguments, self._product
        a_name, b_name = factor_names(product.op)
        dtype = self._factor_type(product.a, a_name)
        b_dtype = DType(product.nibbles) if product.nibbles else self._factor_type(product.b, b_name)
        check_product(product)
        if product.out_dtype is not None:
            out_dtype = arguments.named_dtype(product.out_dtype)
        else:
            out_dtype = dtype.default_output if product.out is None else arguments.dtype_of(product.out, "out")
        possible = [Types(dtype, b_dtype, out_dtype, kind) for kind in possible_kinds(product, dtype, b_dtype)]
        ops = [_FUSED_OP, self._op] if product.op == "linear" and product.bias is not None else [self._op]
        for types in possible:
            if any(types in self._launches.signature(op).types for op in ops):
                return types
        self._launches.require_output(self._op, possible[0])
        return possible[0]

    def _factor_type(self, factor: Any, name: str) -> DType:
        if is_microscaled(self._product) and holds_fp4_pairs(factor):
            return DType.FP4
        return self._arguments.dtype_of(factor, name)

    def _add_factors(self) -> None:
        arguments, product, types = self._arguments, self._product, self._types
        a_name, b_name = factor_names(product.op)
        if _takes_any_layout(types):
            a_layout = Layout.ROW_MAJOR if product.op in _WITH_ROW_MAJOR_A else Layout.MATRIX
            b_layout = Layout.MATRIX
        else:
            a_layout, b_layout = Layout.ROW_MAJOR, Layout.COLUMN_MAJOR
        b_length = depth(product)
        if product.op == "gemm_preshuffle":
            b_layout, b_length = Layout.CONTIGUOUS, 2 * product.b.shape[-1]
        if types.dtype.bits == 4:
            arguments.add_nibbles(product.a, a_name, a_layout, types.dtype, depth(product))
        else:
            arguments.add(product.a, a_name, a_layout)
        if types.b_dtype.bits == 4:
            arguments.add_nibbles(product.b, b_name, b_layout, types.b_dtype, b_length)
        else:
            arguments.add(product.b, b_name, b_layout)

    def _add_addend(self) -> None:
        self._arguments.add(None, "c")

    def _add_further_inputs(self) -> None:
        arguments, product, dtype = self._arguments, self._product, self._out.dtype
        m, n = product.a.shape[-2], columns(product)
        if product.ends is not None:
            arguments.add(product.ends, "ends", Layout.CONTIGUOUS, product.b.shape[:1], "int32")
        if product.bias is not None:
            arguments.add(product.bias, "bias", None, (n,), dtype)
        steps = [step for step in product.steps if step[1] is not None]
        for name, (op, tensor) in zip(checks.step_tensors(product.steps), steps, strict=True):
            if op == EpilogueOp.BIAS:
                arguments.add(tensor, name, Layout.CONTIGUOUS, (n,), dtype)
            else:
                arguments.add(tensor, name, Layout.ROW_MAJOR, (m, n), dtype)


def _takes_any_layout(types: Types) -> bool:
    return types.dtype is types.b_dtype is not DType.INT8 and types.scales in (Scales.NONE, Scales.TENSOR)


def _require_shuffled(target: Target, product: Product, dtype: DType) -> None:
    k, shape = product.a.shape[1], tuple(product.b.shape)
    if shape != target.shuffled_sizes(k, shape[1], 8 * dtype.unit_bytes):
        raise ValueError(
            f"shuffled is {shape}, so it is not what this library's preshuffle made of a matrix with {k} rows"
        )
