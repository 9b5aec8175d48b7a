#include "host/other_launcher.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

/* A batch script of Slurm's has SLURM_NTASKS too, but runs once. */
static const struct sign {
    const char *variable, *launcher;
} signs[] = {
    {"OMPI_COMM_WORLD_SIZE", "mpirun"},         {"MV2_COMM_WORLD_SIZE", "mpirun"},
    {"SLURM_STEP_NUM_TASKS", "srun"},           {"PMI_SIZE", "mpirun"},
    {"HOROVOD_SIZE", "horovodrun or gangline"},
};

static const struct sign *find_sign(int64_t *copies)
{
    for (size_t i = 0; i < GANG_COUNT(signs); i++) {
        if (gang_text_starts(signs[i].variable, "SLURM") && getenv("SLURM_PTY_PORT"))
            continue; /* a shell from `srun --pty` */
        if (gang_integer_parse(getenv(signs[i].variable) ?: "", copies) && *copies > 1)
            return &signs[i];
    }
    return NULL;
}

void gang_launcher_detect(json_t *setting)
{
    int64_t copies;
    const struct sign *sign = find_sign(&copies);
    if (sign)
        json_object_update_new(
            setting,
            json_pack("{ss sI so}", "launcher", sign->launcher, "copies", (json_int_t)copies,
                      "sign", json_sprintf("%s is %lld", sign->variable, (long long)copies)));
}

const char *gang_launcher_name(void)
{
    const struct sign *sign = find_sign(&(int64_t){0});
    return sign ? sign->launcher : NULL;
}
