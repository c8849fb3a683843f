"""How long a dry run of 8,000 instances on three targets takes: python benchmarks/plan_speed.py"""

import re
import subprocess
import sys
import tempfile
import time

CONFIG = ("--config", "target=gfx942,gfx950,sm_90", "budget=8000")

print("profile,jobs,seconds")
for profile in ("default", "slurm"):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tiletune", "run", "daily", "-n", "--workflow-profile", profile, *CONFIG]
        started = time.perf_counter()
        plan = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        print(
            profile,
            re.findall(r"^total +(\d+)", plan, re.MULTILINE)[-1],
            f"{time.perf_counter() - started:.1f}",
            sep=",",
        )
