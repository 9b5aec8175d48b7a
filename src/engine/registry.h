/* The engines. Each line names a folder of src/engine, which defines gang_NAME_engine. The first is
 * the default. See docs/engines.md. */
#pragma once

#define GANG_ENGINES(ENGINE)                                                                       \
    ENGINE(local)                                                                                  \
    ENGINE(spark)                                                                                  \
    ENGINE(yarn)                                                                                   \
    ENGINE(kubernetes)

/* Their names as one string for a help text, each with a space in front. */
#define GANG_ENGINE_NAME(name) " " #name
#define GANG_ENGINE_NAMES GANG_ENGINES(GANG_ENGINE_NAME)
