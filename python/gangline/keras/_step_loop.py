"""Many steps in one call of the graph."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from gangline.keras import _batches, _variables
from gangline.keras._feed import Run
from gangline.keras._sharded_update import ShardedUpdate
from gangline.keras._sync_state import backing


def _for_any_steps(leaf: Any) -> Any:
    return None if leaf is None else tf.TensorSpec([None, *leaf.shape[1:]], leaf.dtype)


class StepLoop:
    """If a step fails, the variables in `undone` go back to what they were before that step."""

    def __init__(self, step: Any, undone: list[Any], sharded: ShardedUpdate | None = None) -> None:
        """`step` is a `tf.function` of a batch, and of the arguments that follow the run."""
        self._step, self._undone, self._sharded = step, undone, sharded
        self._kept = [tf.Variable(value, trainable=False) for value in _variables.read(undone)]
        self._begun = tf.Variable(-1, trainable=False, dtype=tf.int64)  # the step that they precede
        self._function = tf.function(self._run, autograph=False, reduce_retracing=True)
        self._is_traced = False

    def _keep(self, index: Any) -> list[Any]:
        if not self._undone:
            return []
        values = [*(backing(one).read_value() for one in self._undone), tf.cast(index, tf.int64)]
        return [
            copy.assign(value, read_value=False)
            for copy, value in zip([*self._kept, self._begun], values)
        ]

    def _run(self, batches: Any, *arguments: Any) -> Any:
        stacks = _batches.leaves(batches)

        def batch_at(index: Any) -> Any:
            return _batches.pack(batches, [tf.gather(one, index) for one in stacks])

        def take(index: Any, _: list[Any]) -> tuple[Any, list[Any]]:
            batch = batch_at(index)
            with tf.control_dependencies(self._keep(index)):
                return index + 1, _batches.leaves(self._step(batch, *arguments))

        logs = self._step.get_concrete_function(batch_at(0), *arguments).structured_outputs
        blanks = [tf.zeros([], one.dtype) for one in _batches.leaves(logs)]
        count = tf.shape(stacks[0])[0]
        if self._sharded:
            self._sharded.open()
        _, last = tf.while_loop(
            lambda index, _: index < count,
            take,
            (0, blanks),
            (tf.TensorShape([]), [tf.TensorShape(None)] * len(blanks)),
            parallel_iterations=1,
        )
        if self._sharded:
            self._sharded.close()
        return _batches.pack(logs, last)

    def __call__(self, run: Run, *arguments: Any) -> Any:
        """Returns the last step's logs."""
        if not self._is_traced:
            specs = keras.tree.map_structure(_for_any_steps, run.batches)
            self._function.get_concrete_function(specs, *arguments)
            self._is_traced = True
        if self._undone:
            self._begun.assign(-1)
        try:
            return self._function(run.batches, *arguments)
        except tf.errors.OpError:
            if self._undone and self._begun >= 0:
                _variables.assign(self._undone, _variables.read(self._kept))
                run.finished = int(self._begun)
            raise
