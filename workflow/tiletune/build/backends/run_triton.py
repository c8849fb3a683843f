"""The compiler process of the Triton back end. It is the only code that imports Triton, or runs a user's Triton file.

Usage: python -m tiletune.build.backends.run_triton KERNEL.py COMPILATIONS BINARIES NAME_IN_MESSAGES
"""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

import msgspec

from tiletune.ops.declared.triton_jobs import Compilation, TritonBinary

_PACKAGE = "tiletune_triton_op"


def compiled(module: ModuleType, compilation: Compilation) -> TritonBinary:
    import triton
    from triton.backends.compiler import GPUTarget

    function = getattr(module, compilation.function)
    while not isinstance(function, triton.JITFunction):  # under @triton.autotune or @triton.heuristics
        function = function.fn
    architecture, is_nvidia = compilation.architecture, compilation.architecture.startswith("sm_")
    target = GPUTarget(
        *(("cuda", int(architecture[3:])) if is_nvidia else ("hip", architecture)), compilation.wave_size
    )
    constants: dict[str, object] = {
        **{each.name: each.default for each in function.params if each.name not in compilation.types},
        **{name: triton.language.dtype(_long_name(kind)) for name, kind in compilation.type_constants.items()},
        **{name: value for name, value in compilation.options.items() if name in function.arg_names},
        **compilation.constants,
    }
    backend = triton.compiler.make_backend(target)
    attributes = {
        (function.arg_names.index(name),): backend.parse_attr("DS" if name in compilation.within_2_gib else "D")
        for name in compilation.aligned
    }
    types = {name: compilation.types.get(name, "constexpr") for name in function.arg_names}
    source = triton.compiler.ASTSource(function, types, constants, attributes)
    kernel = triton.compile(source, target=target, options=compilation.options)
    return TritonBinary(
        function=kernel.metadata.name,
        image=kernel.kernel,
        threads=kernel.metadata.num_warps * compilation.wave_size,
        shared_bytes=kernel.metadata.shared,
        scratch_bytes=getattr(kernel.metadata, "global_scratch_size", 0),
    )


def _long_name(kind: str) -> str:
    """A signature says i32 where the language says int32."""
    return {"i": "int", "u": "uint"}.get(kind[0], kind[0]) + kind[1:]


def _imported(file: Path) -> ModuleType:
    """It may import its own modules, which are in the folder of its name, with a dot or without."""
    package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    package.__path__ = [str(file.with_suffix(""))]
    sys.path[:0] = package.__path__
    specification = importlib.util.spec_from_file_location(f"{_PACKAGE}.__kernel__", file)
    assert specification and specification.loader  # noqa: PT018
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def main(file: Path, compilations: Path, binaries: Path, label: str) -> None:
    # A binary then depends on no path, and Triton's cache stays small.
    os.environ.update(TRITON_DISABLE_LINE_INFO="1", TRITON_STORE_BINARY_ONLY="1", TRITON_INTERPRET="0")
    try:
        module = _imported(file)
        wanted = msgspec.msgpack.decode(compilations.read_bytes(), type=list[Compilation])
        results = [compiled(module, each) for each in wanted]
    except MemoryError:
        raise
    except Exception as error:
        sys.exit(f"error: {_explained(error, file, label)}")
    binaries.write_bytes(msgspec.msgpack.encode(results))


def _explained(error: BaseException, file: Path, label: str) -> str:
    """The first cause, on one line, after the innermost place in the user's files."""
    names = {file: label, **{path: path.name for path in file.with_suffix("").glob("*.py")}}
    places = [label]
    while True:
        places += [f"{names[path]}:{line}" for path, line in _lines_of(error, names) if path in names]
        if not error.__cause__:
            break
        error = error.__cause__
    cause = getattr(error, "error_message", None) or f"{type(error).__name__}: {error}"
    return f"{places[-1]}: {' '.join(cause.split())[-1000:]}"


def _lines_of(error: BaseException, files: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    """Triton's own errors count lines from the `def` of the function that was being compiled."""
    for frame in traceback.extract_tb(error.__traceback__):
        yield Path(frame.filename), frame.lineno or 0
    function, line = getattr(error, "src", None), getattr(getattr(error, "node", None), "lineno", None)
    if isinstance(function, str) and line:
        for path in files:
            before, found, _ = path.read_text(encoding="utf-8").partition(function.strip())
            if found:
                yield path, before.count("\n") + line


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
