"""Programs written for spark-tensorflow-distributor and TensorFlowOnSpark."""

import argparse
import json
import os
import sys

import gangline
import numpy as np
import pytest
from gangline.spark import MirroredStrategyRunner, TFCluster, TFParallel


def make_fit():
    def fit(epochs):
        import keras

        model = keras.Sequential(
            [keras.Input((4,)), keras.layers.Dense(1, kernel_initializer="ones")]
        )
        model.compile("sgd", "mse")
        model.fit(np.eye(4), np.arange(4.0), batch_size=4, epochs=epochs, shuffle=False, verbose=0)
        return model.distribute_strategy.num_replicas_in_sync, model.get_weights()[
            0
        ].ravel().tolist()

    return fit


@pytest.mark.fabric
def test_the_runner_trains_as_one_process_would(spark):
    runner = MirroredStrategyRunner(num_slots=2, use_gpu=False)
    assert runner.get_num_tasks() == 2
    replicas, weights = runner.run(make_fit(), epochs=3)
    assert replicas == 2 and weights == pytest.approx(make_fit()(3)[1], abs=1e-5)
    with pytest.raises(ValueError, match="at least 1"):
        MirroredStrategyRunner(num_slots=0)
    with pytest.raises(ValueError, match=r"set spark\.task\.resource\.gpu\.amount"):
        MirroredStrategyRunner(num_slots=2)


@pytest.mark.long
def test_tfcluster_gives_each_node_its_context(spark, tmp_path):
    fit = make_fit()

    def main(args, ctx):
        import tensorflow as tf

        with tf.distribute.MultiWorkerMirroredStrategy().scope():
            replicas, _ = fit(args.epochs)
        facts = [ctx.job_name, ctx.task_index, ctx.num_workers, sorted(ctx.cluster_spec), replicas]
        (tmp_path / str(ctx.executor_id)).write_text(json.dumps([*facts, ctx.absolute_path("/d")]))

    args = argparse.Namespace(epochs=1)
    cluster = TFCluster.run(
        spark.sparkContext,
        main,
        args,
        2,
        num_ps=0,
        master_node="chief",
        input_mode=TFCluster.InputMode.TENSORFLOW,
    )
    cluster.shutdown(grace_secs=120)
    assert [json.loads((tmp_path / name).read_text()) for name in "01"] == [
        [role, 0, 2, ["chief", "worker"], 2, "file:///d"] for role in ("chief", "worker")
    ]
    with pytest.raises(ValueError, match=r"InputMode\.SPARK"):
        cluster.train(spark.sparkContext.range(4))


@pytest.mark.long
def test_tfcluster_trains_on_an_rdd_and_exports(spark, tmp_path):
    def make_model():
        import keras

        layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((1,)), layer])
        model.compile(keras.optimizers.SGD(0.01), "mse")
        return model

    def main(args, ctx):
        import tensorflow as tf
        from gangline.spark import TFNode, compat

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        feed, seen = TFNode.DataFeed(ctx.mgr, False), []

        def rows():
            while not feed.should_stop():
                for row in feed.next_batch(3):
                    seen.append(row)
                    yield [row], [2 * row]

        options = tf.data.Options()
        compat.disable_auto_shard(options)
        column = tf.TensorSpec([1])
        dataset = tf.data.Dataset.from_generator(rows, output_signature=(column, column))
        with strategy.scope():
            model = make_model()
        # A strategy takes the batch as the whole gang's, so each worker takes half of it in a step.
        model.fit(dataset.batch(4).with_options(options), steps_per_epoch=4, verbose=0)
        feed.terminate()
        place = TFNode.hdfs_path(ctx, f"{args}/{ctx.job_name}")
        compat.export_saved_model(model, place, ctx.job_name == "chief")
        (tmp_path / f"{ctx.job_name}.json").write_text(json.dumps(seen))

    sc, mode = spark.sparkContext, TFCluster.InputMode.SPARK
    cluster = TFCluster.run(sc, main, str(tmp_path), 2, input_mode=mode, master_node="chief")
    cluster.train(sc.range(8, numSlices=3), 2)
    cluster.shutdown()
    for first, role in enumerate(("chief", "worker")):
        assert json.loads((tmp_path / f"{role}.json").read_text()) == [*range(first, 8, 2)] * 2
    assert not (tmp_path / "worker").exists()

    import tensorflow as tf

    right = 0.0
    for batch in np.arange(8.0).reshape(2, 4).tolist() * 2:
        right -= 0.01 * 2 * (right - 2) * np.mean(np.square(batch))
    served = tf.saved_model.load(tmp_path / "chief")
    [slope] = served.signatures["serving_default"](tf.ones((1, 1))).values()
    assert float(slope[0, 0]) == pytest.approx(right, rel=1e-5)


def test_a_node_serves_sessions_on_the_port_that_was_held_for_it(spark, tmp_path):
    def main(folder, ctx):
        import tensorflow as tf
        from gangline.spark import TFNode, compat

        TFNode.release_port(ctx)
        cluster, server = TFNode.start_cluster_server(ctx)
        port = cluster.task_address("worker", 0).rpartition(":")[2]
        assert server.target.endswith(f":{port}")
        with tf.Graph().as_default(), tf.compat.v1.Session(server.target) as session:
            answer = int(session.run(tf.constant(6) * 7))
        (folder / "facts").write_text(json.dumps([answer, compat.is_gpu_available()]))

    with pytest.warns(UserWarning, match="tensorboard --logdir logs"):
        cluster = TFCluster.run(spark.sparkContext, main, tmp_path, 1, 0, True, log_dir="logs")
    assert cluster.tensorboard_url() is None
    assert json.loads((tmp_path / "facts").read_text()) == [42, False]


def test_tfparallel_runs_independent_copies(spark):
    def main(argv, ctx):
        return ctx.worker_num, ctx.num_workers, sys.argv[1], gangline.size()

    assert TFParallel.run(spark.sparkContext, main, ["x.py", "--flag"], 2) == [
        (0, 2, "--flag", 1),
        (1, 2, "--flag", 1),
    ]


def test_the_runner_uses_just_as_many_gpus_as_slots(sessions):
    spark = sessions.get(
        {"spark.executor.resource.gpu.amount": "2", "spark.task.resource.gpu.amount": "2"}, slots=2
    )

    def count():
        return gangline.allgather(len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))).tolist()

    assert MirroredStrategyRunner(num_slots=3, use_custom_strategy=True).run(count) == [2, 1]
    with pytest.raises(gangline.Error, match="GPU"):  # the executors have none by that name
        gangline.run(count, gpus=1, on=spark, spark={"gpu_resource": "card"})
