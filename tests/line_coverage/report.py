"""Turns the counts that the tests left into two HTML reports, and prints a summary by folder."""

import collections
import json
import os
import subprocess
from pathlib import Path

import coverage

REPORTS = Path("build/coverage")


def report_c():
    """Returns (file, lines that ran, lines) for each file."""
    summary = REPORTS / "c/summary.json"
    summary.parent.mkdir(exist_ok=True)
    command = [
        "gcovr",
        "build/instrumented",
        "--filter=src/",
        f"-j{os.cpu_count()}",
        "--merge-lines",
        # Counts are vast in inner loops, and can be negative in a function that forked.
        "--gcov-ignore-parse-errors=suspicious_hits.warn_once_per_file",
        "--gcov-ignore-parse-errors=negative_hits.warn_once_per_file",
        "--no-html-details-syntax-highlighting",
        f"--html-nested={REPORTS}/c/index.html",
        f"--json-summary={summary}",
    ]
    with (REPORTS / "gcovr.log").open("w") as log:
        if subprocess.run(command, stderr=log).returncode != 0:
            raise SystemExit(f"gcovr failed; see {log.name}")
    files = json.loads(summary.read_text())["files"]
    return [(file["filename"], file["line_covered"], file["line_total"]) for file in files]


def report_python():
    """Returns the same, also for the modules that no test imported."""
    measurement = coverage.Coverage(data_file=REPORTS / "python.sqlite", data_suffix=False)
    measurement.combine([str(REPORTS / "data")], keep=True)
    sources = [str(file.resolve()) for file in Path("python").rglob("*.py")]
    measurement.get_data().add_lines({file: [] for file in sources})
    measurement.html_report(sources, directory=str(REPORTS / "python"))
    rows = []
    for file in sources:
        _, lines, _, missed, _ = measurement.analysis2(file)
        rows.append((os.path.relpath(file), len(lines) - len(missed), len(lines)))
    return rows


def print_summary(language, files):
    ran, lines = collections.Counter(), collections.Counter()
    for file, file_ran, file_lines in sorted(files, key=lambda row: Path(row[0]).parent):
        ran[str(Path(file).parent)] += file_ran
        lines[str(Path(file).parent)] += file_lines
    rows = [(folder, ran[folder], count) for folder, count in lines.items() if count]
    rows.append((f"All of the {language}", sum(ran.values()), sum(lines.values())))
    print(f"\n{language:<44}{'Lines':>7}{'Missed':>8}{'Ran':>8}")
    for name, row_ran, count in rows:
        print(f"{name:<44}{count:>7}{count - row_ran:>8}{row_ran / count:>8.1%}")


if __name__ == "__main__":
    print_summary("C", report_c())
    print_summary("Python", report_python())
    print(f"\nEach line is shown in {REPORTS}/c/index.html and {REPORTS}/python/index.html")
