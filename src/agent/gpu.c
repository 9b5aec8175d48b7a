#include "agent/gpu.h"

#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "host/spawn.h"

#include <fcntl.h>
#include <string.h>

enum {
    INDEX,
    UUID,
    UTILIZATION,
    MEBIBYTES,
    COLUMNS
};
enum {
    LONGEST_ANSWER = 64 << 10
};

struct gang_gpu_sampler {
    json_t *gpus;
    char *program;
    pid_t pid;
    struct gang_watch *answer;
    struct gang_buffer text;
    json_t *reading;
};

/* Gives -1 for "[N/A]", which is what a partitioned GPU reports. */
static int64_t read_number(const char *text)
{
    int64_t value;
    return gang_integer_parse(text, &value) && value <= INT32_MAX ? value : -1;
}

static void read_row(struct gang_gpu_sampler *sampler, char *row)
{
    const char *columns[COLUMNS];
    char *rest;
    for (int i = 0; i < COLUMNS; i++)
        if (!(columns[i] = strtok_r(i == 0 ? row : NULL, ", \r", &rest)))
            return;
    for (size_t i = 0; i < json_array_size(sampler->gpus); i++) {
        const char *id = gang_json_text_at(sampler->gpus, i);
        if (!gang_text_is(id, columns[INDEX]) && !gang_text_starts(columns[UUID], id))
            continue;
        int64_t percent = read_number(columns[UTILIZATION]);
        json_array_append_new(
            sampler->reading,
            json_pack("{ss so so}", "id", id, "utilization",
                      percent < 0 ? json_null() : json_real((double)percent / 100), "memory_bytes",
                      gang_json_natural(read_number(columns[MEBIBYTES]) * (1 << 20))));
    }
}

static void on_answer(void *owner, int events)
{
    struct gang_gpu_sampler *sampler = owner;
    long got = gang_buffer_read(&sampler->text, gang_watch_fd(sampler->answer), LONGEST_ANSWER);
    if ((got > 0 && sampler->text.size < LONGEST_ANSWER) || (got < 0 && errno == EAGAIN))
        return;
    gang_watch_destroy(sampler->answer);
    sampler->answer = NULL;
    json_decref(sampler->reading);
    sampler->reading = json_array();
    for (char *row; (row = gang_buffer_take_line(&sampler->text, NULL));)
        read_row(sampler, row);
    gang_buffer_free(&sampler->text);
}

void gang_gpu_sampler_ask(struct gang_gpu_sampler *sampler)
{
    int ends[2];
    if (!sampler || sampler->answer || pipe2(ends, O_CLOEXEC) < 0)
        return;
    json_auto_t *words =
        json_pack("[sss]", "nvidia-smi", "--query-gpu=index,uuid,utilization.gpu,memory.used",
                  "--format=csv,noheader,nounits");
    struct gang_error error;
    pid_t pid = gang_spawn(&(struct gang_spawn){.program = sampler->program,
                                                .words = words,
                                                .envp = environ,
                                                .fds = {-1, ends[1], -1, -1},
                                                .death_signal = SIGKILL},
                           &error);
    close(ends[1]);
    sampler->pid = GANG_MAX(pid, 0);
    sampler->answer = gang_watch_create(ends[0], on_answer, sampler);
    gang_watch_set(sampler->answer, UV_READABLE);
}

struct gang_gpu_sampler *gang_gpu_sampler_create(const json_t *gpus)
{
    struct gang_error error;
    char *program =
        json_array_size(gpus) ? gang_spawn_find("nvidia-smi", getenv("PATH"), &error) : NULL;
    if (!program)
        return NULL;
    struct gang_gpu_sampler *sampler = gang_allocate(1, sizeof *sampler);
    sampler->gpus = json_deep_copy(gpus);
    sampler->program = program;
    return sampler;
}

void gang_gpu_sampler_destroy(struct gang_gpu_sampler *sampler)
{
    if (!sampler)
        return;
    gang_watch_destroy(sampler->answer);
    gang_buffer_free(&sampler->text);
    json_decref(sampler->gpus);
    json_decref(sampler->reading);
    free(sampler->program);
    free(sampler);
}

json_t *gang_gpu_sampler_reading(const struct gang_gpu_sampler *sampler)
{
    return sampler ? sampler->reading : NULL;
}

pid_t gang_gpu_sampler_pid(const struct gang_gpu_sampler *sampler)
{
    return sampler ? sampler->pid : 0;
}
