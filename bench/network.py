"""Hosts made from namespaces, on links that are shaped to 1 Gbit/s; and the model beside them."""

from __future__ import annotations

import operator
import statistics
import sys
import tempfile
from pathlib import Path

import allreduce
import horovod_api
import scaling_model as model
import training
import training_tables
from harness import HERE, output_of, print_table

SIZE, REPEATS = 16 << 20, 3
GRADIENTS = {"cnn": (4.8e6, 3, 8), "resnet": (102.3e6, 12, 212e3)}  # as in a model.Work
HOSTS = [8, 32, 128, 512]


def lan(hosts: int) -> list[object]:
    return [sys.executable, HERE.parent / "tests/clusters/lan.py", hosts, "1gbit"]


def compare_allreduce() -> None:
    table: list[list[object]] = [["Hosts", "Gangline", "Of the link", "Gloo", "The model"]]
    with tempfile.TemporaryDirectory() as folder:
        ours = Path(folder, "gangline")
        allreduce.build(ours)
        programs: list[list[object]] = [
            [ours, "apart"],
            [sys.executable, HERE / "allreduce_python.py", "gloo"],
        ]
        for hosts in (2, 4):
            runs = [
                output_of(*lan(hosts), "run", "-n", hosts, "--", *program, SIZE).split()
                for program in programs * REPEATS
            ]
            if len({checksum for _, _, checksum in runs}) != 1:
                sys.exit(f"the results differ: {runs}")
            seconds, gloo = (
                statistics.median(float(run[1]) / 1e6 for run in runs[first::2]) for first in (0, 1)
            )
            used = 2 * (hosts - 1) / hosts * SIZE * 8 / seconds / 1e9
            times = [seconds, gloo, model.allreduce_seconds(SIZE, hosts, 1)]
            cells = [f"{1000 * time:.0f}" for time in times]
            table.append([hosts, cells[0], f"{used:.1%}", *cells[1:]])
    print_table("All-reduce of 16 MiB at 1 Gbit/s: milliseconds", table)


def compare_tables() -> None:
    models = ["small", "wide", "embedding"]
    training_tables.compare("Tables at 1 Gbit/s", lan(2), models, "gangline", "stepwise")


def compare_with_stepwise() -> None:
    """What the faster paths and encryption each do to a network whose steps are long."""
    ways = {"clear": "With `encrypt: false`", "gangline": "Encrypted"}
    columns = []
    for name, (_, turns) in training.MODELS.items():
        all_ways = ["stepwise-clear", *ways]
        rounds = training.take_turns(lan(2), "training_rank.py", name, all_ways, turns * 2 // 3)
        rates = {way: [training.rate(turn[way]) for turn in rounds] for way in all_ways}
        shares = [map(operator.truediv, rates[way], rates["stepwise-clear"]) for way in ways]
        columns.append([training.spread(list(share)) for share in shares])
    rows = [["", *training.MODELS], *zip(ways.values(), *columns)]
    print_table("At 1 Gbit/s, as a share of training step by step in the clear", rows)


def compare_torch() -> None:
    peers = {"at-once": "With no overlap", "theirs": "DDP on Gloo"}
    nets = {"Eight dense layers, 4.9 M weights, batch 512": "deep"}
    horovod_api.compare("PyTorch at 1 Gbit/s: milliseconds", "torch", peers, nets, 1e3, lan(2))


def main() -> None:
    compare_allreduce()
    compare_tables()
    compare_with_stepwise()
    compare_torch()
    ways = {"cnn": list(training.WAYS), "resnet": ["gangline", "at-once"]}  # more fill the memory
    results = training.compare("Training at 1 Gbit/s", lan(2), ways)
    works = {name: model.Work(results[name].step_seconds, *GRADIENTS[name]) for name in results}
    checks = [
        [
            f"{name}, {training.WAYS[way]}",
            f"{statistics.median(results[name].shares[way]):.0%}",
            f"{model.efficiency(work, 2, 1, way == 'gangline'):.0%}",
        ]
        for name, work in works.items()
        for way in ("gangline", "at-once")
    ]
    print_table("The model, on those two hosts", [["", "Measured", "Modelled"], *checks])
    works["resnet, in 0.1 s"] = works["resnet"]._replace(step_seconds=0.1)
    rows = [
        [
            f"{name}, {gigabits} Gbit/s",
            *(f"{model.efficiency(work, n, gigabits):.0%}" for n in HOSTS),
        ]
        for name, work in works.items()
        for gigabits in (1, 25)
    ]
    print_table("Modelled efficiency, by the number of hosts", [["", *HOSTS], *rows])
