#!/usr/bin/env bash
# Runs every linter, or with --fix the formatters. `make lint` sets up what it needs.
set -euo pipefail
cd "$(dirname "$0")/.."

mapfile -t c_files < <(find src include tests bench examples -name '*.[ch]' -o -name '*.inc')
mapfile -t other_files < <(find java web -name '*.java' -o -name '*.js')

if [[ ${1:-} == --fix ]]; then
    clang-format -i "${c_files[@]}" "${other_files[@]}"
    ruff check --quiet --fix-only .
    ruff format --quiet .
    exit
fi

clang-format --dry-run --Werror "${c_files[@]}" "${other_files[@]}"
ruff format --check --quiet .
ruff check --quiet .
mypy
python scripts/check_layers.py
python scripts/check_cycles.py build/checked
shellcheck --external-sources .ci/run scripts/*.sh share/*.bash tests/clusters/{,*/}*.sh
# The analyzer's own limit for a function, which LONG=1 keeps, takes a third of CI's time.
depth=$([[ ${LONG-} ]] && echo 225000 || echo 20000)
printf '%s\n' "${c_files[@]}" | grep '\.c$' |
    xargs -P "$(nproc)" -n 1 clang-tidy --quiet -p build/checked \
        --extra-arg={-Wno-unknown-warning-option,-Xclang,-analyzer-config,-Xclang,"max-nodes=$depth"}
echo "The linters have nothing to say."
