"""Prints the digests of a family of values, of which no two are alike.

The second argument changes only what must not count: sharing, layout, and what was used before.
"""

import abc
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import json
import pickle
import random
import re
import sys
import types
import typing
from pathlib import Path

import numpy as np
from gangline._client.resume.fingerprint import Walker

IS_SECOND = sys.argv[2] == "2"


class Node:
    def __init__(self, name, parent=None):
        self.name, self.parent, self.children = name, parent, set()
        if parent:
            parent.children.add(self)


def tree(*names):
    root = Node("root")
    for name in names:
        Node(name, root)
    return root


def ring(size, back_to):
    links = [[] for _ in range(size)]
    for link, following in zip(links, [*links[1:], links[back_to]]):
        link.append(following)
    return links[0]


def nest(value, depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), value)


def classes(number):
    Item = typing.TypeVar("Item")

    class Shape(abc.ABC, typing.Generic[Item]):
        __slots__ = ("side",)

        @property
        def area(self):
            return number

    @dataclasses.dataclass(frozen=True)
    class Settings:
        activation: typing.Callable = lambda x: x + number
        tags: frozenset = frozenset("abc")

    Rights = enum.Flag("Rights", {"READ": 1, "WRITE": 2 * number})
    Point = collections.namedtuple("Point", ["x", f"y{number}"])
    if IS_SECOND:
        Rights.READ | Rights.WRITE, Settings().__reduce_ex__(5), Shape.__annotations__
    return [Shape, Settings(), Rights.READ, Point(1, 2)]


def namesake(module):
    made = sys.modules[module] = types.ModuleType(module)
    made.Model = type("Model", (), {"__module__": module})
    return made.Model


def plain():
    shared = [1, [2]]
    large = np.arange(5000.0).reshape(50, 100)
    padded = np.full(3 * 16, 255 * IS_SECOND, "u1").view(np.dtype("u1,f8", align=True))
    padded["f0"], padded["f1"] = 1, 2
    return [
        *(1, 1.0, True, "1", b"1", None, 0.0, -0.0, float("nan"), 2**70, "\udce9"),
        *((1, 2), [1, 2], [2, 1], [[1], 2], {1, 2}, frozenset({1, 2}), bytearray(b"1")),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2, "b": 1}, collections.OrderedDict(a=1, b=2)),
        *(collections.defaultdict(list), collections.defaultdict(set), collections.deque("ab")),
        [shared, shared if IS_SECOND else pickle.loads(pickle.dumps(shared))],
        *({frozenset("abc"), ("x", "y"), "z"}, lambda x: x in {"a", "b", "c"}),
        *(tree(*"abcd"), tree(*"abce"), ring(3, 0), ring(3, 1), nest(1, 3000), nest(2, 3000)),
        *(lambda x: x + 1, lambda x: x + 2, lambda x: x - 1, lambda y: y + 1, len, abs, np.sin),
        *(functools.partial(max, 1), functools.partial(max, 2), "a".upper, "b".upper),
        *(*classes(1), *classes(2), namesake("one"), namesake("two"), type(None), int),
        *(namesake("three")(), namesake("four")(), random.Random(1), random.Random(2)),
        *(Path("a"), re.compile("a"), decimal.Decimal("1"), fractions.Fraction(1), range(3)),
        *(datetime.date(2020, 1, 1), np.random.default_rng(1), np.random.default_rng(2)),
        np.asfortranarray(large) if IS_SECOND else large,
        large[::2, ::-3].copy() if IS_SECOND else large[::2, ::-3],
        *(large.T, large.reshape(100, 50), large.view("i8"), padded, np.float32(1), np.float64(1)),
        *(np.ones(2, "f4"), np.ones(2, "f8"), np.ones(2, np.longdouble), np.ones(0), np.ones(())),
        *(np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0]), np.array(["ab"])),
        *(np.array([1], "M8[s]"), np.array([1], "M8[ms]"), np.array([{1}, None])),
    ]


def frames():
    import pandas as pd
    import pyarrow as pa

    frame = pd.DataFrame({"x": [2.0, 1], "y": [20.0, 10]})
    pieced = frame[["x"]].assign(y=frame.y)
    noted = frame.copy()
    noted.attrs["unit"] = "m"
    times = pd.to_datetime(["2020-01-01", None])
    columns = [
        *([np.ones(2), None], [np.zeros(2), None], [[1], [2]], [{"a": 1}, {}], [{*"ab"}, {*"cd"}]),
        *([1, "a"], ["1", "a"], ["a", None], ["a", "None"], [1, 2], [True, False]),
        *(
            pd.array([2**62 + n, None], kind)
            for n in (1, 2)
            for kind in ("Int64", "int64[pyarrow]")
        ),
        *(pd.Categorical([*"ab"], order, ordered=True) for order in ([*"ab"], [*"ba"])),
        *(times, times.tz_localize("UTC"), times.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        *(times.to_period("D"), pd.interval_range(0, 2), pd.arrays.SparseArray([0, 1])),
    ]
    return [
        pieced if IS_SECOND else frame,
        *(frame.rename(columns={"x": "y", "y": "x"}), frame[["y", "x"]], frame.astype("f4"), noted),
        *(frame[::-1], frame[::-1].reset_index(drop=True), frame.set_axis([5, 6])),
        *(frame.rename_axis("id"), frame.set_index(["x", "y"]), frame.set_index(["y", "x"])),
        *(frame.x, frame.x.rename("z"), pd.Index(frame.x)),
        *(frame.assign(z=column) for column in columns),
        pa.table({"a": [9, 1, 2]})[1:] if IS_SECOND else pa.table({"a": [1, 2]}),
        *(pa.table({"b": [1, 2]}), pa.table({"a": [1, None]}), pa.table({"a": ["1", "2"]})),
    ]


def models():
    import keras
    import tensorflow as tf
    import torch

    def build(seed=0, activation="relu", scale=2, rate=0.1, loss="mse", trainable=True):
        class Scale(keras.layers.Layer):
            def call(self, x):
                return scale * x

        keras.utils.set_random_seed(seed)
        twice = keras.layers.Dense(2, activation, trainable=trainable)
        x = keras.Input((2,))
        model = keras.Model(x, keras.layers.Lambda(lambda x: x + 1)(Scale()(twice(twice(x)))))
        model.compile(keras.optimizers.SGD(rate), loss)
        return model

    def layer(seed):
        torch.manual_seed(seed)
        return torch.nn.Linear(2, 2)

    if IS_SECOND:
        build()  # after which Keras gives other names
    unseeded = keras.initializers.HeNormal()
    stepped = build()
    stepped.optimizer.iterations.assign(5)
    return [
        *(unseeded, keras.initializers.HeNormal(1), keras.layers.Dense(1), keras.layers.Dense(2)),
        *(build(), build(seed=1), build(activation="tanh"), build(scale=3), build(rate=0.2)),
        *(
            build(loss="mae"),
            build(loss=lambda y, guess: y - guess),
            build(trainable=False),
            stepped,
        ),
        *(keras.optimizers.Adam(0.1), keras.optimizers.Adam(0.2), keras.metrics.AUC(name="auc")),
        *(keras.callbacks.EarlyStopping(patience=patience) for patience in (1, 2)),
        *(keras.Variable([1.0]), tf.constant([1.0]), tf.constant([2.0]), tf.Variable([1.0])),
        *(layer(0), layer(1), torch.ones(2, dtype=torch.bfloat16), torch.ones(2)),
    ]


print(json.dumps([Walker().digest(value) for value in globals()[sys.argv[1]]()]))
