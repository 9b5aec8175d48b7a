#include "engine/registry.h"

#include "base/text.h"
#include "engine/type.h"
#include "spec/job.h"

#define DECLARE(name) extern const struct gang_engine_type gang_##name##_engine;
GANG_ENGINES(DECLARE)

#define ADDRESS(name) &gang_##name##_engine,
const struct gang_engine_type *const gang_engines[] = {GANG_ENGINES(ADDRESS) NULL};

const struct gang_engine_type *gang_engine_find(const char *name)
{
    for (const struct gang_engine_type *const *type = gang_engines; *type; type++)
        if (gang_text_is((*type)->name, name))
            return *type;
    return NULL;
}

const struct gang_engine_type *gang_job_engine(const struct gang_job *job)
{
    return gang_engine_find(job->engine);
}
