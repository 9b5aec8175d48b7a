#include "cli/engines.h"

#include "base/text.h"
#include "engine/kubernetes/engine.h"

struct gang_engine *gang_engine_create(const struct gang_job *job, struct gang_error *error)
{
    if (gang_text_is(job->engine, "spark"))
        return gang_spark_engine_create(error);
    if (gang_text_is(job->engine, "yarn"))
        return gang_yarn_engine_create(error);
    if (gang_text_is(job->engine, "kubernetes"))
        return gang_kubernetes_engine_create();
    return gang_local_engine_create();
}
