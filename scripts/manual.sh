#!/usr/bin/env bash
# Writes the man page from the executable's own help. Usage: manual.sh EXECUTABLE PAGE
set -euo pipefail

verbatim() {
    echo .nf
    "$@" | sed 's/\\/\\e/g; s/-/\\-/g; s/^[.'\'']/\\\&&/'
    echo .fi
}

{
    printf '.TH GANGLINE 1 "" "%s"\n' "$("$1" --version)"
    printf '.SH NAME\ngangline \\- run TensorFlow and Keras work on Spark, YARN, Kubernetes or one machine\n'
    echo .SH SYNOPSIS
    verbatim "$1" --help
    for command in $("$1" --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do
        echo ".SH GANGLINE ${command^^}"
        verbatim "$1" "$command" --help
        [[ $command == fs ]] || continue
        for verb in $("$1" fs --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do
            echo ".SS gangline fs $verb"
            verbatim "$1" fs "$verb" --help
        done
    done
} >"$2"
