"""The parts of TensorFlowOnSpark that are not offered, and what to write in their place."""

from __future__ import annotations

_PREDICT = (
    "load the model and predict in rdd.mapPartitions, or in TFParallel.run over "
    "dataset.shard(ctx.num_workers, ctx.worker_num)"
)
_ONE_RDD = "call cluster.train once, on one RDD; join several with sc.union([...])"

MODULES = {
    "pipeline": "for TFEstimator and TFModel, use KerasEstimator and KerasModel "
    "of gangline.horovod.spark.keras",
    "dfutil": "write the DataFrame with df.write.csv(path, header=True), "
    "and read it in the tasks with gangline.data.csv(path)",
    "gpu_info": "set spark.task.resource.gpu.amount, and a task sees only its own GPUs; "
    "tf.config.list_physical_devices('GPU') lists them",
    "util": "a task's environment is ready, so leave out util.single_node_env()",
    **dict.fromkeys(
        ("TFManager", "TFSparkNode", "marker", "reservation"),
        "start tasks with TFCluster.run, and read their rows with TFNode.DataFeed(ctx.mgr)",
    ),
}
_INSTEAD = {
    **MODULES,
    "TFNode.export_saved_model": "call compat.export_saved_model(model, export_dir, is_chief), "
    "or for a session tf.compat.v1.saved_model.simple_save",
    "cluster.inference": _PREDICT,
    "DataFeed.batch_results": _PREDICT,
    "a second queue": _ONE_RDD,
    "a second cluster.train": _ONE_RDD,
    "training on a stream": _ONE_RDD,
    "driver_ps_nodes": "leave it out, and each parameter server takes a Spark task",
}


def explain(part: str) -> str:
    return f"Gangline's TensorFlowOnSpark does not offer {part}; {_INSTEAD[part]}"
