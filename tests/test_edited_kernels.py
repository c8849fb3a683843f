"""Edits a copy of the checkout, as a kernel's author would, and runs it with plain `snakemake`."""

import shutil
import sys

import pytest

from pipeline import Project, tiled_space
from support import ROOT
from tiletune.library.logic import read_library

KERNELS = "workflow/tiletune/kernels"

# Each value of group_m breaks the kernel in its own way: (status, the text that is edited, its replacement).
_RUN = "        Sums sums = {};\n"
FAULTS = {
    2: ("compile_error", _RUN, 'static_assert(Config::group_m != 2, "broken on purpose");\n' + _RUN),
    3: ("crash", _RUN, "if (Config::group_m == 3) __builtin_trap();\n" + _RUN),
    4: ("timeout", _RUN, 'while (Config::group_m == 4) asm volatile("");\n' + _RUN),
    5: ("wrong", _RUN, "if (Config::group_m == 5) return;\n" + _RUN),
    6: ("wrong", "if (stages == 1) __syncthreads();", "if (stages == 1 && Config::group_m != 6) __syncthreads();"),
    7: ("wrong", _RUN, "if (Config::group_m == 7) destination_.output.d.data[-1] = {};\n" + _RUN),
    9: ("wrong", _RUN, "if (Config::group_m == 9) const_cast<float&>(destination_.output.alpha) = 1;\n" + _RUN),
}


class Checkout(Project):
    run_command = ()

    def edit(self, header, old, new):
        path = self.folder / KERNELS / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def checkout(tmp_path):
    for name in ("workflow", "rules", "scripts", "schemas", "config", "profiles"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    checkout = Checkout(tmp_path, (sys.executable, "-m", "snakemake"))
    checkout.write("shapes.csv", "m,n,k,dtype\n48,64,96,fp16\n")
    checkout.write("config/config.yaml", "shapes: shapes.csv\nbenchmark: {timeout_s: 4}\n")
    return checkout


def test_broken_kernels_get_a_status_and_never_ship(checkout):
    for _, old, new in FAULTS.values():
        checkout.edit("gemm/tiled/kernel.hpp", old, new)
    checkout.write("config/spaces/gemm_universal.yaml", tiled_space(stages=1, group_m=[1, *FAULTS]))
    table = checkout.run("daily").stderr

    rows = {int(row["kernel"].rpartition("groupm")[2]): row for row in checkout.measurements()}
    assert {key: row["status"] for key, row in rows.items()} == {1: "ok"} | {
        key: fault[0] for key, fault in FAULTS.items()
    }
    assert [key for key, row in rows.items() if row["time_us"]] == [1]
    assert "broken on purpose" in rows[2]["detail"]
    assert "around the output" in rows[7]["detail"]
    assert "1 compile_error, 1 crash, 1 timeout, 4 wrong" in table
    assert [kernel.parameters["group_m"] for kernel in read_library(checkout.library).kernels()] == [1]

    checkout.run("sample", run="second")
    assert checkout.chosen("second") == []


def test_editing_a_header_rebuilds_what_includes_it(checkout):
    checkout.write("config/spaces/gemm_universal.yaml", tiled_space(group_m=[1, 2]))
    checkout.run("daily")
    assert checkout.work_done() == (2, 2)

    checkout.edit("gemm/hopper/ptx.hpp", "#pragma once", "#pragma once\n// edited")
    checkout.run("daily")
    assert checkout.work_done() == (0, 0)

    # The edit breaks the winner, whose row belongs to a problem that the next run no longer lists.
    (winner,) = read_library(checkout.library).kernels()
    checkout.edit(
        "gemm/tiled/kernel.hpp", _RUN, f"if (Config::group_m == {winner.parameters['group_m']}) return;\n{_RUN}"
    )
    checkout.write("shapes.csv", "m,n,k,dtype\n16,16,32,fp16\n")
    checkout.run("daily")
    assert checkout.work_done() == (2, 2)
    library = read_library(checkout.library)
    assert winner not in library.kernels()
    assert sorted(problem.m for problem in library.rows) == [16, 48]
