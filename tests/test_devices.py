"""Leases, clocks and sensors, on emulated devices and with a stand-in for amd-smi."""

import itertools
import os
import pickle
import shutil
import subprocess
import sys

import psutil
import pytest

from pipeline import Project, eventually, finish, tiled_space
from support import FIXTURES, policy_for, toolchain_or_skip
from tiletune.bench.harness import build_harness
from tiletune.bench.supervisor import Supervisor
from tiletune.config.config import Config
from tiletune.core.errors import InputError
from tiletune.ops import BUILT_IN
from tiletune.store.store import Store
from tiletune.targets import find_target, sensors


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return build_harness(
        BUILT_IN, toolchain_or_skip("emu-gfx942"), Store(tmp_path_factory.mktemp("harness"), "emu-gfx942")
    )


@pytest.fixture
def hold(tmp_path, leases, harness):
    def hold(seconds, devices, **settings):
        job = tmp_path / f"job{len(list(tmp_path.iterdir()))}"
        job.write_bytes(pickle.dumps((harness, policy_for("emu-gfx942", **settings))))
        command = [sys.executable, FIXTURES / "hold_device.py", job, str(seconds)]
        return subprocess.Popen(
            command, env=os.environ | {"HIP_VISIBLE_DEVICES": devices}, stdout=subprocess.PIPE, text=True
        )

    return hold


def overlaps(spans):
    """Of (device, start, end)."""
    return [pair for pair in itertools.pairwise(sorted(spans)) if pair[0][0] == pair[1][0] and pair[1][1] < pair[0][2]]


@pytest.mark.thorough
def test_sixteen_jobs_never_share_one_of_four_devices(hold):
    lists = ["0,1,2,3", "3,2,1,0", "2,3", "1"] * 4
    printed = [job.communicate()[0].split() for job in [hold(1, devices) for devices in lists]]
    spans = [(bus.removeprefix("emulator:"), float(start), float(end)) for bus, start, end in printed]
    assert overlaps(spans) == []
    assert {device for device, _, _ in spans} == set("0123")
    assert all(device in devices for (device, _, _), devices in zip(spans, lists, strict=True))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_job_frees_its_device(hold):
    holder = hold(600, "5")
    holder.stdout.readline()
    children, waiter = psutil.Process(holder.pid).children(), hold(0, "5")
    holder.kill()
    assert waiter.communicate(timeout=60)[0].startswith("emulator:5")
    eventually(lambda: all(map(has_ended, children)))
    holder.communicate()


@pytest.mark.thorough
def test_two_pipelines_take_turns_on_one_device_and_one_store(tmp_path, leases):
    projects = [Project(tmp_path / name) for name in "ab"]
    for project, groups in zip(projects, ([1, 9], [10, 18]), strict=True):
        project.environment = {"ROCR_VISIBLE_DEVICES": "2"}
        project.write("shapes.csv", "m,n,k,dtype\n48,64,96,fp16\n")
        project.write("config/spaces/gemm_universal.yaml", tiled_space(group_m={"min": groups[0], "max": groups[1]}))
    arguments = projects[0].pipeline("results/first/emu-gfx942/measurements.csv", shapes="shapes.csv", store="../store")
    for process in [project.start(*arguments) for project in projects]:
        finish(process)
    jobs = [project.json(f"round0/screen/{shard}")["results"] for project in projects for shard in (0, 1)]
    assert {result["bus"] for results in jobs for result in results} == {"emulator:2"}
    times = [[result["recorded"] for result in results] for results in jobs]
    assert overlaps([("2", min(each), max(each)) for each in times]) == []


def test_an_amd_card_s_sensors_come_from_its_hwmon_files(project, monkeypatch):
    for name, value in {"freq1": 2100000000, "freq2": "", "temp2": 61000, "temp3": 50000}.items():
        project.write(f"0000:0c:00.0/hwmon/hwmon3/{name}_input", f"{value}\n")
    monkeypatch.setattr(sensors, "PCI_DEVICES", project.folder)
    assert sensors.Sensors(find_target("gfx942"), "0000:0c:00.0").read() == {"clock_mhz": 2100, "temperature_c": 61}
    assert sensors.Sensors(find_target("gfx942"), "0000:22:00.0").read() == {}


@pytest.fixture
def card(tmp_path, monkeypatch, leases):
    """The stand-in's folder. It is first on PATH, so no real amd-smi is ever run."""
    (folder := tmp_path / "bin").mkdir(parents=True)
    shutil.copy(FIXTURES / "amd-smi", folder)
    (folder / "level").write_text("AUTO\n")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "3")
    return folder


def level(card):
    return (card / "level").read_text().strip()


def test_clocks_are_left_alone_by_default(card, harness):
    with Supervisor(harness, policy_for("emu-gfx942"), BUILT_IN):
        assert not (card / "calls").exists()


@pytest.mark.parametrize(("setting", "call"), [(1900, "--perf-determinism 1900"), ("high", "--perf-level HIGH")])
def test_pinned_clocks_are_restored_after_an_error(card, harness, setting, call):
    with pytest.raises(ZeroDivisionError), Supervisor(harness, policy_for("emu-gfx942", pin_clocks=setting), BUILT_IN):
        1 / (level(card) == "AUTO")
    assert (card / "calls").read_text() == f"set --gpu emulator:3 {call}\nset --gpu emulator:3 --perf-level AUTO\n"


@pytest.mark.parametrize("with_its_guards", [False, True])
def test_pinned_clocks_are_restored_after_a_kill(card, hold, with_its_guards):
    holder = hold(600, "3", pin_clocks=1900)
    holder.stdout.readline()
    for process in [*(psutil.Process(holder.pid).children() if with_its_guards else []), holder]:
        process.kill()
    holder.communicate()
    if with_its_guards:
        assert level(card) == "DETERMINISM"
        hold(0, "3").communicate()
    eventually(lambda: level(card) == "AUTO", 30)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [("level", "MANUAL", "already set"), ("denied", "", "elevation"), ("guest", "", "virtual machine")],
)
def test_clocks_that_cannot_be_pinned_and_restored_are_an_error(card, harness, file, text, message):
    (card / file).write_text(text)
    with (
        pytest.raises(InputError, match=message),
        Supervisor(harness, policy_for("emu-gfx942", pin_clocks=900), BUILT_IN),
    ):
        pass
    assert not (card / "calls").exists()


@pytest.mark.parametrize("off", ["off", "false", "'off'"])
def test_pinning_can_be_turned_off_by_name(project, off):
    project.write("config/config.yaml", f"benchmark: {{pin_clocks: {off}}}")
    assert Config().policy(find_target("sm_90")).pin_clocks is None
