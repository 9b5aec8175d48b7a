"""The private parts of Spark's JVM that the engine calls exist. tests/private_api has PySpark's."""

import pytest
from gangline._private_api import pyspark_internals


@pytest.mark.fabric
def test_the_schedulers_state_can_be_read(spark):
    context = spark.sparkContext
    assert pyspark_internals.active_context() is context
    assert pyspark_internals.status_store(context).executorList(True).size() > 0
    assert pyspark_internals.scheduler_backend(context).defaultParallelism() > 0
    assert not pyspark_internals.task_scheduler(context).taskSetManagerForAttempt(-1, 0).isDefined()
    assert pyspark_internals.hadoop_configuration(context).get("fs.defaultFS")
    assert pyspark_internals.logical_plan(spark.range(3).distinct()).nodeName() == "Deduplicate"
