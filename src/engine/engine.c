#include "engine/engine.h"

void gang_engine_destroy(struct gang_engine *engine)
{
    if (engine)
        engine->destroy(engine);
}
