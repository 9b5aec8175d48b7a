"""Values that differ have different digests, and each has the same one in every process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from gangline._client.resume.fingerprint import Walker

CASES = Path(__file__).with_name("fingerprint_cases.py")


@pytest.mark.parametrize(
    "family", ["plain", "frames", pytest.param("models", marks=pytest.mark.long)]
)
def test_each_value_has_a_digest_of_its_own_in_every_process(family, tmp_path):
    runs = []
    for seed in (1, 2):
        script = tmp_path / f"cell_{seed}.py"
        script.write_text("\n" * seed + CASES.read_text())
        env = {**os.environ, "PYTHONHASHSEED": str(seed)}
        command = [sys.executable, script, family, str(seed)]
        runs.append(json.loads(subprocess.check_output(command, env=env)))
    first, second = runs
    assert first == second
    assert len(first) > 10 and None not in first
    assert [number for number, digest in enumerate(first) if first.index(digest) != number] == []


def test_a_keras_model_counts_by_its_weights_and_not_by_the_names_that_keras_gave():
    import keras

    def digest(weight):
        x = keras.Input((1,))
        model = keras.Model(x, keras.layers.Dense(1, use_bias=False)(x) + x)
        model.compile("sgd", "mse")
        model.weights[0].assign([[weight]])
        return Walker().digest(model)

    assert digest(1) == digest(1) != digest(2)
