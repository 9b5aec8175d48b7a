"""Under Horovod, what is saved on a container's own disk gets a warning. PyTorch is left alone."""

import os
import subprocess
import sys

SCRIPT = """
import torch
save = torch.save
import gangline.horovod.torch
assert torch.save is save

import keras
import gangline.horovod.tensorflow.keras as hvd
hvd.init()
keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save("model.keras")
hvd.start_timeline("timeline.json")
hvd.stop_timeline()
"""


def test_keras_models_and_timelines_are_warned_of_and_torch_save_is_not_replaced(tmp_path):
    env = {**os.environ, "GANGLINE_ENGINE": "yarn"}
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for what, name in (("model", "model.keras"), ("timeline", "timeline.json")):
        assert f"the {what} {tmp_path / name} is on a disk of this task's own" in done.stderr
