/* gangline horovodrun, and a link named horovodrun: `gangline run` in Horovod's spelling. */
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/horovodrun/flags.h"

#include <string.h>

static const struct gang_option *find_own(const char *name)
{
    for (size_t i = 0; i < GANG_COUNT(gang_cli_run.options); i++)
        for (const struct gang_option *option = gang_cli_run.options[i]; option && option->name;
             option++)
            if (option->help && (gang_text_is(option->name, name) ||
                                 (option->alias && gang_text_is(option->alias, name))))
                return option;
    return NULL;
}

static int inform(const char *word)
{
    if (gang_text_is(word, "-v") || gang_text_is(word, "--version"))
        printf("0.28.1 (gangline %s)\n", GANG_VERSION);
    else if (gang_text_is(word, "-cb") || gang_text_is(word, "--check-build"))
        printf("Gangline %s has Horovod's interface for TensorFlow, Keras, PyTorch and Spark.\n"
               "It uses its own collectives, and needs no MPI, Gloo or NCCL.\n",
               GANG_VERSION);
    else if (gang_text_is(word, "-h") || gang_text_is(word, "--help"))
        printf("Usage: horovodrun -np N [OPTIONS] COMMAND...\n\n"
               "`gangline run` in Horovod's spelling. It takes that command's options, such as "
               "--on, and\n"
               "--min-np, --reset-limit, --timeline-* and --stall-check-*. Horovod's others have "
               "no effect.\n");
    else
        return 0;
    return 1;
}

int gang_cli_horovodrun_run(int argc, char **argv, struct gang_error *error)
{
    json_auto_t *flags = json_array();
    int used = 0;
    for (int taken; used < argc && argv[used][0] == '-' && !gang_text_is(argv[used], "--");
         used += taken) {
        if (inform(argv[used]))
            return 0;
        if ((taken = gang_horovodrun_translate(argv + used, argc - used, find_own, flags, error)) <
            0)
            return -1;
    }
    used += used < argc && gang_text_is(argv[used], "--");
    if (used == argc)
        return gang_fail(error,
                         "there is no command; write one as in: horovodrun -np 2 python train.py");

    int count = 0;
    GANG_AUTO_FREE char **words =
        gang_allocate(json_array_size(flags) + (size_t)argc + 2, sizeof *words);
    for (; (size_t)count < json_array_size(flags); count++)
        words[count] = (char *)gang_json_text_at(flags, (size_t)count);
    words[count++] = (char[]){"--"};
    while (used < argc)
        words[count++] = argv[used++];
    return gang_subcommand_run(&gang_cli_run, count, words, error);
}

const struct gang_subcommand gang_cli_horovodrun = {
    .name = "horovodrun",
    .summary = "Run a job, with the options of Horovod's launcher",
};
