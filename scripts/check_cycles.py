"""Fails if C files of one folder depend on each other in a circle.

Usage: check_cycles.py BUILD

It looks for circles of calls, in which each object uses a symbol that the next defines, and for
circles of includes. The files of a folder include those of the folders below it, so
src/data/reader.c and src/data/csv/csv.c may not form a circle either.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

# For each file, the files that it depends on, each with a few words that say how.
Graph = dict[str, dict[str, str]]


def find_objects(build: Path, sources: Path) -> dict[Path, str]:
    """Each object that the build makes from a file under `sources`, with that file's name."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        if sources in file.parents:
            words = shlex.split(entry["command"])
            made = Path(entry["directory"], words[words.index("-o") + 1])
            objects[made] = str(file.relative_to(sources))
    return objects


def read_calls(objects: dict[Path, str]) -> Graph:
    command = ["nm", "--extern-only", "--portability", "--print-file-name", *map(str, objects)]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    definers = defaultdict(list)
    uses = []
    for line in listing.splitlines():
        path, _, rest = line.rpartition(": ")
        symbol, kind = rest.split()[:2]
        if kind == "U":
            uses.append((objects[Path(path)], symbol))
        else:
            definers[symbol].append(objects[Path(path)])
    graph: Graph = defaultdict(dict)
    for user, symbol in uses:
        for definer in definers[symbol]:
            graph[user].setdefault(definer, f"uses {symbol} of")
    return graph


def read_includes(sources: Path) -> Graph:
    include = re.compile(r'^#include "(.+)"', re.MULTILINE)
    return {
        str(file.relative_to(sources)): dict.fromkeys(include.findall(file.read_text()), "includes")
        for file in sources.rglob("*.h")
    }


def find_circle(graph: Graph, start: str) -> list[str]:
    """The shortest circle from `start` back to itself within its top folder, or an empty list."""
    folder = start.partition("/")[0] + "/"
    paths = deque([[start]])
    seen = {start}
    while paths:
        path = paths.popleft()
        for other in sorted(graph.get(path[-1], {})):
            if other == start and len(path) > 1:
                return path
            if other not in seen and other.startswith(folder):
                seen.add(other)
                paths.append([*path, other])
    return []


def find_circles(graph: Graph) -> list[list[str]]:
    """Circles that between them pass through every file that is in any."""
    circles: list[list[str]] = []
    for file in sorted(graph):
        if not any(file in circle for circle in circles) and (circle := find_circle(graph, file)):
            circles.append(circle)
    return circles


def describe_circles(graph: Graph) -> Iterator[str]:
    for circle in find_circles(graph):
        yield "These files depend on each other in a circle:"
        for file, following in zip(circle, [*circle[1:], circle[0]]):
            yield f"    {file} {graph[file][following]} {following}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path, help="a CMake build folder that has been built")
    parser.add_argument("--sources", type=Path, default=Path(__file__).parents[1] / "src")
    arguments = parser.parse_args()
    sources = arguments.sources.resolve()

    objects = find_objects(arguments.build, sources)
    if not objects:
        sys.exit(f"{arguments.build} compiles nothing from {sources}")
    if missing := [path for path in objects if not path.exists()]:
        sys.exit(f"{missing[0]} is missing; run `cmake --build {arguments.build}` first")

    faults = [*describe_circles(read_calls(objects)), *describe_circles(read_includes(sources))]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
