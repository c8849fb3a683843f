"""The columns of rocBLAS's override file, which is both written as an export and read as a workload."""

_BEFORE = ("transA", "transB", "M", "N", "batch_count", "K", "alpha", "beta", "lda", "ldb", "ldc")
_STRIDES = ("stride_a", "stride_b", "stride_c")
_AFTER = ("input_type", "output_type", "compute_type", "solution_index")


def override_columns(strided: bool) -> tuple[str, ...]:
    return *_BEFORE, *(_STRIDES if strided else ()), *_AFTER
