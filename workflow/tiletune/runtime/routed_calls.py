"""Runs a routed GEMM on arrays of any kind, through ctypes."""

from typing import Any

from tiletune.runtime.product import columns, step_codes
from tiletune.runtime.product_calls import ProductCall
from tiletune.runtime.strides import Layout


class RoutedCall(ProductCall):
    def run(self) -> Any:
        if 0 not in self._out.shape:
            self._launches.launch(self._op, self._arguments, step_codes(self._product), types=self._types)
        return self._out

    def _add_addend(self) -> None:
        product, dtype = self._product, self._arguments.array_type(self._types.out_dtype)
        self._arguments.add(product.bias, "bias", Layout.ROW_MAJOR, (product.b.shape[0], columns(product)), dtype)

    def _add_further_inputs(self) -> None:
        self._arguments.add(self._product.routing, "routing", Layout.CONTIGUOUS)
        self._arguments.add(self._product.weights, "weights", Layout.CONTIGUOUS)
