"""Label a folder of photographs with a pretrained ImageNet ResNet, split over the workers.

From this folder, with the repository's .venv active:

    pip install huggingface_hub safetensors
    hf download microsoft/resnet-50 config.json model.safetensors --local-dir resnet
    gangline pack ../../.venv -o env.tar.gz
    gangline run --on yarn -n 2 --python env.tar.gz --files resnet \\
        -- python classify.py resnet hdfs:///photos hdfs:///labels

The model is shipped, so the nodes need no way to the hub. Each photograph gets a JSON file of its
top five labels. One that has it already is passed over, so a restart loses nothing.
"""

from __future__ import annotations

import itertools
import json
import sys
from pathlib import Path
from typing import Any

import gangline
import tensorflow as tf
from safetensors.numpy import load_file

SIDE, CROPPED_SHARE = 224, 0.875
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ResNet:
    """The network that a checkpoint of the hub's ResNet family describes."""

    def __init__(self, folder: Path) -> None:
        self._weights = load_file(folder / "model.safetensors")
        config = json.loads((folder / "config.json").read_text())
        self._depths = config["depths"]
        self.labels: dict[str, str] = config["id2label"]

    def _convolve(self, x: Any, name: str, stride: int = 1) -> Any:
        kernel = self._weights[f"resnet.{name}.convolution.weight"].transpose(2, 3, 1, 0)
        edge = [len(kernel) // 2] * 2
        x = tf.nn.conv2d(x, kernel, stride, [[0, 0], edge, edge, [0, 0]])
        parts = ("running_mean", "running_var", "bias", "weight")
        norm = (self._weights[f"resnet.{name}.normalization.{part}"] for part in parts)
        return tf.nn.batch_normalization(x, *norm, 1e-5)

    def _add_block(self, x: Any, name: str, stride: int) -> Any:
        y = tf.nn.relu(self._convolve(x, f"{name}.layer.0"))
        y = tf.nn.relu(self._convolve(y, f"{name}.layer.1", stride))
        y = self._convolve(y, f"{name}.layer.2")
        is_same = x.shape == y.shape
        return tf.nn.relu(y + (x if is_same else self._convolve(x, f"{name}.shortcut", stride)))

    def __call__(self, images: Any) -> Any:
        x = tf.nn.relu(self._convolve(images, "embedder.embedder", 2))
        x = tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [1, 1], [0, 0]])
        for stage, depth in enumerate(self._depths):
            for layer in range(depth):
                name = f"encoder.stages.{stage}.layers.{layer}"
                x = self._add_block(x, name, 2 if stage and not layer else 1)
        logits = tf.reduce_mean(x, [1, 2]) @ self._weights["classifier.1.weight"].T
        return tf.nn.softmax(logits + self._weights["classifier.1.bias"])


def load(path: str) -> Any:
    image = tf.io.decode_image(tf.io.read_file(path), channels=3, expand_animations=False)
    side = int(min(image.shape[:2]) * CROPPED_SHARE)
    middle = tf.image.resize_with_crop_or_pad(image, side, side)
    return (
        tf.image.resize(middle, [SIDE, SIDE], "bicubic", antialias=True) / 255 - MEAN
    ) / DEVIATION


def main(model_folder: str, photos: str, output: str) -> None:
    model = ResNet(Path(model_folder))
    names = (
        n for n in gangline.fs.listdir(photos) if n.lower().endswith((".jpg", ".jpeg", ".png"))
    )
    gangline.fs.makedirs(output)
    gangline.barrier()  # which also tells the doctor that the workers know of each other
    for name in itertools.islice(names, gangline.rank(), None, gangline.size()):
        if gangline.fs.exists(f"{output}/{name}.json"):
            continue
        scores, classes = tf.math.top_k(model(load(f"{photos}/{name}")[None])[0], 5)
        top = [
            {"label": model.labels[str(number)], "score": round(score, 4)}
            for number, score in zip(classes.numpy().tolist(), scores.numpy().tolist())
        ]
        with gangline.fs.open(f"{output}/{name}.json", "w") as file:
            json.dump({"photo": name, "top": top}, file)
        print(f"{name}: {top[0]['label']}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
