/* The local engine: each slot is an agent that the coordinator starts as its own child. */
#include "engine/engine.h"

#include "base/loop.h"
#include "base/memory.h"
#include "engine/child_agent.h"
#include "engine/local/fit.h"
#include "engine/local/folder.h"
#include "host/overlay.h"
#include "host/process_tree.h"
#include "host/spawn.h"
#include "journal/folder.h"
#include "staging/manifest.h"

#include <sys/wait.h>

struct child {
    pid_t pid;
    int slot;
    bool stopped; /* by us */
};

struct local_engine {
    struct gang_engine base;
    struct gang_trap *reaper;
    struct child *children;
    size_t count;
    json_t *staging; /* that is yet to be laid out in a folder for the tasks, or NULL */
    char *folder;    /* that, or NULL */
    bool discards_writes;
};

static struct child *find_child(const struct local_engine *local, pid_t pid)
{
    for (size_t i = 0; i < local->count; i++)
        if (local->children[i].pid == pid)
            return &local->children[i];
    return NULL;
}

static bool is_live_slot(pid_t pid, void *local)
{
    return find_child(local, pid) != NULL;
}

static void on_child(void *owner, int signal)
{
    struct local_engine *local = owner;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct child *child = find_child(local, pid);
        if (!child)
            continue;
        struct child ended = *child;
        *child = local->children[--local->count];

        /* If both of a slot's own subreapers were killed, what they guarded has come to us. */
        if (WIFSIGNALED(status))
            gang_tree_sweep(pid, is_live_slot, local);
        int code = gang_exit_code(status);
        bool as_told = ended.stopped && code == GANG_EXIT_SIGNAL + GANG_SIGNAL_FORCE;
        local->base.listener->ended(local->base.owner, ended.slot,
                                    as_told ? "" : gang_child_reason(code).text, GANG_CAUSE_OTHER);
    }
}

static int local_fit(struct gang_engine *engine, struct gang_job *job, struct gang_error *error)
{
    if (gang_local_fit(job, error) < 0)
        return -1;
    if (!job->python && !json_array_size(job->extra_files))
        return 0;
    json_auto_t *staging =
        (engine->only_planning ? gang_staging_manifest : gang_local_unpack)(job, error);
    if (json_array_size(job->extra_files))
        ((struct local_engine *)engine)->staging = json_incref(staging);
    return staging ? 0 : -1;
}

static void local_open(struct gang_engine *engine, const struct gang_job *job)
{
    struct local_engine *local = (struct local_engine *)engine;
    local->discards_writes =
        json_object_get(job->roles[0].program.env, GANG_DISCARD_WRITES_VARIABLE);
    gang_local_reserve(job);
    gang_tree_adopt_orphans();
    local->reaper = gang_trap_create(SIGCHLD, on_child, local);
}

static int lay_out(struct local_engine *local, struct gang_error *error)
{
    if (!local->staging)
        return 0;
    GANG_AUTO_FREE char *folder = gang_format("%s/" GANG_WORK_FOLDER, local->base.run_folder);
    if (gang_local_lay_out(local->staging, folder, error) < 0)
        return -1;
    json_decref(local->staging);
    local->staging = NULL;
    gang_set_text(&local->folder, folder);
    return 0;
}

static int local_start(struct gang_engine *engine, const struct gang_slot *slot,
                       struct gang_error *error)
{
    struct local_engine *local = (struct local_engine *)engine;
    if (lay_out(local, error) < 0)
        return -1;
    /* The agents inherit one view, so each task sees what the others write. */
    if (local->discards_writes && gang_overlay_enter(engine->run_folder, error) < 0)
        return -1;
    pid_t pid = gang_child_start(slot->arguments, gang_key_format(slot->secret).hex, local->folder,
                                 -1, error);
    if (pid < 0)
        return -1;
    local->children = gang_grow(local->children, local->count, sizeof *local->children);
    local->children[local->count++] = (struct child){.pid = pid, .slot = slot->id};
    return 0;
}

static void local_stop(struct gang_engine *engine, int slot)
{
    const struct local_engine *local = (struct local_engine *)engine;
    for (size_t i = 0; i < local->count; i++) {
        if (local->children[i].slot == slot) {
            local->children[i].stopped = true;
            /* The guard answers this by killing all below it, so it must be awake. */
            kill(local->children[i].pid, GANG_SIGNAL_FORCE);
            kill(local->children[i].pid, SIGCONT);
        }
    }
}

static void local_destroy(struct gang_engine *engine)
{
    struct local_engine *local = (struct local_engine *)engine;
    for (size_t i = 0; i < local->count; i++)
        gang_tree_sweep(local->children[i].pid, NULL, NULL);
    gang_trap_destroy(local->reaper);
    json_decref(local->staging);
    free(local->folder);
    free(local->children);
    free(local);
}

extern const struct gang_engine_type gang_local_engine;

static struct gang_engine *local_create(struct gang_error *error)
{
    struct local_engine *local = gang_allocate(1, sizeof *local);
    local->base = (struct gang_engine){&gang_local_engine, local_destroy, .fd = -1};
    return &local->base;
}

static const struct gang_slot_operations slots = {local_open, local_start, local_stop};

const struct gang_engine_type gang_local_engine = {
    .name = "local",
    .traits = {.is_local = true},
    .create = local_create,
    .fit = local_fit,
    .slots = &slots,
};
