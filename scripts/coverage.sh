#!/usr/bin/env bash
# Runs the suites that are named, or those that need no cluster, and reports which lines of C and
# Python they ran. `make coverage` sets up what it needs.
#
# The test clusters use .venv, so the instrumented build is installed there for as long as this takes.
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- frameworks doctor python faults launcher c
startup_file=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/gangline-coverage.pth
trap 'rm -f "$startup_file"; make build' EXIT

INSTRUMENTED=1 make build checked
find build/instrumented -name '*.gcda' -delete
rm -rf build/coverage
mkdir -p build/coverage/data

# Python runs this line as it starts. The variable keeps it idle, should the file be left behind.
cat >"$startup_file" <<END
import os; "INSTRUMENTED" in os.environ and __import__("runpy").run_path("$PWD/tests/line_coverage/measure.py")
END

# Some tests run where the counts cannot be saved, and gcov must not say so in their output.
status=0
INSTRUMENTED=1 CHECKED_BUILD=build/instrumented/checked GCOV_ERROR_FILE=/dev/null scripts/test.sh "$@" || status=$?
python tests/line_coverage/report.py | tee build/coverage/summary.txt
exit "$status"
