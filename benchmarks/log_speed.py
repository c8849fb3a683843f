"""Times `tiletune shapes` on long logs of 2,000 distinct problems. Usage: python benchmarks/log_speed.py"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LINES = {
    "rocblas-bench": (
        "./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m {m} -n {n} -k 4096 --alpha 1 --a_type bf16_r "
        "--lda 4096 --b_type bf16_r --ldb 4096 --beta 0 --c_type bf16_r --ldc {m} --d_type bf16_r --ldd {m} "
        "--compute_type f32_r --algo 0 --solution_index 0 --flags 0\n"
    ),
    "cuBLASLt": (
        "[2026-01-05 10:00:00][cublasLt][77][Trace][cublasLtMatmul] A=0X7F{call:010X} "
        "Adesc=[type=R_16BF rows=4096 cols={m} ld=4096] B=0X7F69EFE00000 "
        "Bdesc=[type=R_16BF rows=4096 cols={n} ld=4096] "
        "C=0X7F69EFE20000 Cdesc=[type=R_16BF rows={m} cols={n} ld={m}] D=0X7F69EFE20000 "
        "Ddesc=[type=R_16BF rows={m} cols={n} ld={m}] "
        "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T] "
        "algo=[algoId=66 tile=MATMUL_TILE_64x16 stages=MATMUL_STAGES_64xAUTO] workSpace=0X7F69EFE50000 "
        "workSpaceSizeInBytes=1048576 beta=0 outOfPlace=0 stream=0X0\n"
    ),
    "TunableOp": "GemmTunableOp_BFloat16_TN,tn_{m}_{n}_4096_ld_4096_4096_{m}\n",
}


def measure(line, count, log):
    rng = random.Random(0)
    with log.open("w") as file:
        for call in range(count):
            file.write(line.format(m=1024 * rng.randint(1, 10), n=rng.randint(1, 200), call=call))
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "tiletune", "shapes", log], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


print("format,lines,file_mib,seconds,memory_mib")
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "calls.log"
    for name, template in LINES.items():
        for lines in (100_000, 1_000_000):
            seconds, memory = measure(template, lines, path)
            print(f"{name},{lines},{path.stat().st_size >> 20},{seconds:.1f},{memory:.0f}", flush=True)
