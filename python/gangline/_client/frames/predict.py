"""`gangline.predict`: scoring a DataFrame with one model, or with each group's own."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from gangline._client.frames import executors, groups
from gangline._client.results import Trial
from gangline._core.errors import DataWarning, Error
from gangline._frames import keys

NO_KEY = keys.digest(())
_CURES = {
    ("times", "times with a zone"): (
        "`toPandas` drops the Spark session's zone, so give it back with `.dt.tz_localize(zone)`"
    )
}


class Models(NamedTuple):
    group_by: dict[str, str | None]  # the kind of each column of the keys; empty for one model
    by_key: dict[str, Any]  # by the key's digest: a `Trial`, or the value itself

    def check_kinds(self, found: Iterable[tuple[int, str | None]]) -> None:
        """Or the text "7" would simply have no model, where the number has one."""
        names, seen = list(self.group_by), set(found)
        for place, kind in seen:
            trained = self.group_by[names[place]]
            if kind and trained and (place, trained) not in seen:
                cure = _CURES.get((kind, trained), "cast it")
                raise ValueError(
                    f"the column {names[place]!r} has {kind}, and the keys of the models are "
                    f"{trained}; {cure}"
                )

    def warn_of_missing(
        self, count: int, total: int, rows: int, examples: Sequence[keys.Key], depth: int
    ) -> None:
        """`depth` is the number of calls between `predict` and this."""
        if count:
            shown = ", ".join(repr(dict(zip(self.group_by, key))) for key in examples[:3])
            warnings.warn(
                f"{count:,} of {total:,} keys have no model, so {rows:,} row(s) get a null: "
                f"{shown:.300}{', ...' * (count > 3)}",
                DataWarning,
                stacklevel=depth + 3,
            )


def _gather_models(given: Any) -> Models:
    if isinstance(given, Trial):
        if given.state != "succeeded":
            raise ValueError(f"trial {given.index} has no value, since its state is {given.state}")
        return Models({}, {NO_KEY: given})
    if hasattr(given, "best_per_group") and not given:
        raise ValueError("there is no trial to predict with")
    if not (
        isinstance(given, (list, tuple)) and given and all(isinstance(one, Trial) for one in given)
    ):
        return Models({}, {NO_KEY: given})
    group_by = given[0]._origin.group_by or {}
    if any(list(trial._origin.group_by or {}) != list(group_by) for trial in given):
        raise ValueError("the trials come from sweeps that were grouped by different columns")
    by_key: dict[str, Trial] = {}
    for trial in (trial for trial in given if trial.state == "succeeded"):
        if (other := by_key.setdefault(trial._group_key or NO_KEY, trial)) is not trial:
            choose = "best_per_group" if group_by else "best"
            raise ValueError(
                f"trials {other.index} and {trial.index} are models for the same rows; choose one "
                f"with trials.{choose}(metric)"
            )
    if not by_key and not group_by:
        raise Error("no trial has succeeded")
    return Models(group_by, by_key)


def _predict_pandas(frame: Any, models: Models, score: Any, places: list[int] | None) -> Any:
    import pandas as pd

    from gangline._frames import scoring

    names, numbered = list(models.group_by), frame.reset_index(drop=True)
    found = list(groups.split_pandas(numbered, names)) if names else [((), numbered)][: len(frame)]
    models.check_kinds(pair for key, _ in found for pair in enumerate(map(keys.kind_of, key)))
    parts, missing = [], []
    for key, rows in found:
        if keys.digest(key) not in models.by_key:
            missing.append((key, len(rows)))
            continue
        model = models.by_key[keys.digest(key)]
        value = model._peek() if isinstance(model, Trial) else model
        given = (rows if places is None else rows.iloc[:, places]).set_axis(frame.index[rows.index])
        predictions = scoring.apply(score, value, given, scoring.name_group(names, key))
        parts.append(predictions.to_pandas().set_axis(rows.index))
    unscored = sum(rows for _, rows in missing)
    models.warn_of_missing(len(missing), len(found), unscored, [key for key, _ in missing], depth=1)
    column = pd.concat(parts) if parts else pd.Series(dtype="float64")
    if missing and column.dtype.kind in "iu":
        column = column.convert_dtypes()  # so that none is rounded
    return column.reindex(numbered.index).array


def predict(
    frame: Any,
    model: Any,
    score: Callable[[Any, Any], Any] | None = None,
    *,
    features: str | Sequence[str] | None = None,
    output: str = "prediction",
    output_type: Any = None,
    store: Any = None,
) -> Any:
    """Return the Spark or pandas DataFrame with one more column, of predictions.

    model: any value, or a trial; or the trials of `best_per_group`, to score each key's rows with
        its own. A key with no model gets nulls, and a `DataWarning` counts those.
    score: `score(value, rows)` gives one prediction for each row of a pandas DataFrame, which may
        be only part of a group. By default, the model in the value predicts from `features`.
    features: the columns that `score` gets; by default all.
    output_type: the new column's Spark type. By default a few rows are scored to find it.
    store: where the executors can fetch large models; by default, the sweep's.
    """
    if not groups.is_spark(frame) and not groups.is_pandas(frame):
        raise TypeError(
            f"predict takes a Spark or pandas DataFrame first, not {type(frame).__name__}"
        )
    if score is None and features is None:
        raise TypeError(
            "predict needs features=[...] for the model, or a function score(value, rows)"
        )
    if score is not None and not callable(score):
        raise TypeError(f"score takes a function, not {score!r:.80}; name columns with features=")
    executors.require_arrow()
    from gangline._frames import scoring

    models, score = _gather_models(model), score or scoring.score_by_predict
    places = (
        None if features is None else groups.find_places(frame, groups.listed(features), "features")
    )
    key_places = (
        groups.find_places(frame, list(models.group_by), "the trials' group_by")
        if models.group_by
        else []
    )
    if groups.is_spark(frame):
        from gangline._client.frames import spark_scoring

        job = spark_scoring.Scoring(frame, models, key_places)
        return job.add_column(score, places, output, output_type, store)
    if output_type is not None or store is not None:
        raise TypeError("output_type and store go with a Spark DataFrame")
    scored = frame.copy(deep=False)
    scored[output] = _predict_pandas(frame, models, score, places)
    return scored
