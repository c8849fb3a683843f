"""Runs tiletune in a folder as a user would."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from tiletune.cli import app

SHAPES = """m,n,k,dtype,layout
48,64,96,fp16,rcr
33,21,45,fp16,rcr
"""


class Project:
    run_command = ("run",)

    def __init__(self, folder, program=(sys.executable, "-m", "tiletune"), target="emu-gfx942"):
        self.folder, self.program, self.target = Path(folder), program, target
        self.environment = {}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def call(self, *arguments, status=0, **environment):
        # With no GPU in sight, the default target is the emulator on every host.
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **self.environment, **environment}
        command = [*self.program, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def run(self, *arguments, status=0, **config):
        settings = [f"{key}={value}" for key, value in {"run": "first", "target": self.target, **config}.items()]
        return self.call(*self.run_command, *arguments, "--cores", 2, "--config", *settings, status=status)

    def results(self, run="first"):
        return self.folder / "results" / run / self.target

    def json(self, name, run="first"):
        return json.loads((self.results(run) / f"{name}.json").read_text())

    def work_done(self, run="first"):
        summary = self.json("summary", run)
        return summary["compiled"], summary["timed"]

    def chosen(self, run="first"):
        return [instance["name"] for instance in self.json("chosen_instances", run)["instances"]]

    def measurements(self, run="first"):
        return list(csv.DictReader((self.results(run) / "measurements.csv").read_text().splitlines()))

    @property
    def library(self):
        return self.folder / "library" / self.target


def tiled_space(**axes):
    """A space of one small instance, or of more where `axes` gives lists."""
    tile = {"tile_m": 32, "tile_n": 32, "tile_k": 32, "warp_m": 1, "warp_n": 2}
    instruction = {"warp_tile_m": 16, "warp_tile_n": 16, "warp_tile_k": 16}
    return json.dumps({"families": {"tiled": {"axes": {**tile, **instruction, **axes}}}})


def command(*arguments, **environment):
    """A command's result from this process, which is far quicker than starting another. Mistakes raise InputError."""
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
