"""`keras.Model.evaluate` on all ranks, each of which gets the result for all the data."""

from __future__ import annotations

from typing import Any

import keras

from gangline.keras._call import State
from gangline.keras._callbacks import Callbacks
from gangline.keras._feed import Phase
from gangline.keras._feed_plan import Given
from gangline.keras._loop import LoopCallbacks, LoopData
from gangline.keras._loop_call import LoopCall, positive
from gangline.keras._trainer import Trainer

KERAS_EVALUATE = keras.Model.evaluate  # taken now, since a subclass's own runs with it replaced


def take_data(what: str, arguments: dict[str, Any]) -> Given:
    """Takes it out of the arguments of `evaluate`."""
    data = arguments.pop("x"), arguments.pop("y"), arguments.pop("sample_weight")
    options = {
        "batch_size": arguments["batch_size"],
        "steps_per_epoch": positive(arguments["steps"]),
    }
    return Given(Phase.EVALUATING, what, data, **options)


class Evaluate(LoopCall):
    phase = Phase.STARTING_EVALUATE
    training, stop_flag = False, "stop_evaluating"

    def __init__(self, trainer: Trainer, arguments: dict[str, Any]) -> None:
        self._arguments = arguments = dict(arguments)
        given = {"evaluation": take_data("evaluation", arguments)}
        callbacks = Callbacks(
            trainer.model, arguments.pop("callbacks"), False, verbose=arguments["verbose"], epochs=1
        )
        super().__init__(trainer, given, callbacks, positive(arguments["steps"]))
        self.handlers = {
            "on_test_begin": self.on_begin,
            "on_test_batch_begin": self.counted("on_test_batch_begin"),
            "on_test_batch_end": self.counted("on_test_batch_end", is_after_step=True),
            "on_test_end": self._on_end,
        }

    def arguments(self) -> dict[str, Any]:
        return {name: one for name, one in self._arguments.items() if name != "verbose"}

    def describe_position(self) -> str:
        return f"after {self.counter.position.steps} steps of evaluate"

    def enter(self, data: LoopData, events: LoopCallbacks) -> Any:
        if not self.progress:
            self.trainer.start_afresh()
        return KERAS_EVALUATE(self.model, data, callbacks=events, **self._arguments)

    def _on_end(self, logs: Any = None) -> None:
        self.set_mark(needs_head=True)
        self.callbacks.send("on_test_end", logs)

    def record(self) -> State:
        record = {**super().record(), "result": self.result}
        del record["variables"]
        return record

    def replay(self, record: State) -> None:
        super().replay(record)
        self.result = record["result"]
