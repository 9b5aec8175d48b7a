#include "cli/resume.h"

#include "base/file.h"
#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/find.h"
#include "cli/identity.h"
#include "journal/folder.h"
#include "spec/sweep.h"

#include <fcntl.h>
#include <sys/stat.h>

struct gang_run *gang_resume_open(const char *name, struct gang_error *error)
{
    struct gang_run *run = gang_cli_find_sweep(name, error);
    if (!run || run->over)
        return run;
    /* From another machine, one that has just died looks the same. */
    const char *id = gang_json_text(run->status, "id");
    if (run->part_start >= 0) {
        gang_say("warning: run %s has not ended, and may still be running on another machine", id);
        return run;
    }
    gang_fail(error, "run %s is still running; wait for it, or end it with `gangline kill %s`", id,
              id);
    gang_run_close(run);
    return NULL;
}

static char *value_path(const struct gang_run *run, const json_t *task)
{
    return gang_result_path(run->folder, gang_json_text(task, "task"),
                            gang_json_int_or(task, "attempt", 0));
}

static bool is_worth_keeping(const struct gang_run *run, const json_t *task, bool retry_failed)
{
    if (!gang_json_flag(task, "finished") ||
        (retry_failed && gang_text_is(gang_json_text(task, "state"), "failed")))
        return false;
    GANG_AUTO_FREE char *path = value_path(run, task);
    int64_t size = gang_json_integer(task, "value_bytes");
    struct stat status;
    return size == 0 || (stat(path, &status) == 0 && status.st_size == size);
}

/* The comparison of a new sweep with earlier ones, a run at a time. */
struct matching {
    struct gang_resume *resume;
    struct gang_job *job;
    bool keeps_stale, retry_failed;
    json_t *description; /* of the job, to compare with an earlier run's */
    json_t *digests;     /* of the files that trials imported, by path */
    bool *is_carried;    /* for each trial */
    json_t *changes;     /* for each: null, or what made its newest result stale, as keys */

    size_t common, failed; /* trials that an earlier run has; and failures that were carried */
};

static struct matching begin_matching(struct gang_resume *resume, struct gang_job *job,
                                      bool keeps_stale, bool retry_failed)
{
    resume->value_files = json_array();
    json_t *changes = json_array();
    for (size_t i = 0; i < json_array_size(job->sweep->trials); i++)
        json_array_append(changes, json_null());
    return (struct matching){
        .resume = resume,
        .job = job,
        .keeps_stale = keeps_stale,
        .retry_failed = retry_failed,
        .description = gang_job_describe(job),
        .digests = json_object(),
        .is_carried = gang_allocate(json_array_size(job->sweep->trials), sizeof(bool)),
        .changes = changes,
    };
}

static void end_matching(struct matching *matching)
{
    json_decref(matching->description);
    json_decref(matching->digests);
    json_decref(matching->changes);
    free(matching->is_carried);
}

#define AUTO_MATCHING __attribute__((cleanup(end_matching)))

/* Null for a run from before identities were recorded, or of another version of them. */
static json_t *parts_of(const struct gang_run *run)
{
    const json_t *identity = gang_json_at(run->job, "sweep.identity");
    if (gang_json_integer(identity, "version") != GANG_IDENTITY_VERSION)
        return NULL;
    return json_object_get(identity, "parts");
}

static bool is_same_kind(const struct gang_job *job, const struct gang_run *run)
{
    return gang_text_is(gang_json_text_of(run->job, "sweep.of"),
                        job->sweep->warm ? "function" : "command");
}

/* A new object, whose keys are what has changed for every trial. */
static json_t *find_shared_changes(const struct gang_job *job, const struct gang_run *run)
{
    json_t *changes = json_object();
    if (parts_of(run))
        gang_identity_compare(parts_of(run), job->sweep->parts, changes);
    else
        json_object_set(changes, "perhaps anything (that run has no fingerprints)", json_true());
    return changes;
}

static bool has_same(const struct matching *matching, const struct gang_run *run, const char *path)
{
    return json_equal(gang_json_at(matching->description, path), gang_json_at(run->job, path));
}

static int64_t memory_of(const json_t *description)
{
    void *first_role = json_object_iter(json_object_get(description, "roles"));
    return gang_json_integer(json_object_iter_value(first_role), "memory_bytes");
}

/* A trial that was cut short might not be under other limits. */
static void compare_limits(const struct matching *matching, const struct gang_run *run,
                           const json_t *task, json_t *changes)
{
    const char *state = gang_json_text(task, "state");
    if (gang_text_is(state, "pruned") && !has_same(matching, run, "sweep.halving"))
        json_object_set(changes, "the rule for halving", json_true());
    if (!gang_text_is(state, "failed"))
        return;
    if (gang_json_integer(task, "status") == GANG_EXIT_TIMEOUT &&
        (!has_same(matching, run, "sweep.timeout") || !has_same(matching, run, "timeouts.stall")))
        json_object_set(changes, "the time-out", json_true());
    if (memory_of(matching->description) != memory_of(run->job))
        json_object_set(changes, "the limit on memory", json_true());
}

/* Adds what has changed for one trial alone. `before` and `now` are its entries in the sweeps. */
static void find_own_changes(const struct matching *matching, const struct gang_run *run,
                             const json_t *task, const json_t *before, const json_t *now,
                             json_t *changes)
{
    if (parts_of(run))
        gang_identity_compare(json_object_get(before, "parts"), json_object_get(now, "parts"),
                              changes);
    gang_identity_compare_files(json_object_get(task, "imported"), matching->digests, changes);
    compare_limits(matching, run, task, changes);
    const json_t *already = json_object_get(task, "stale");
    for (size_t i = 0; i < json_array_size(already); i++)
        json_object_set(changes, gang_json_text_at(already, i), json_true());
}

static void carry(struct matching *matching, const struct gang_run *run, const json_t *task,
                  size_t trial, json_t *changes)
{
    json_t *result = json_pack("{ss so si sI ss ss}", "event", "result", "task",
                               json_sprintf("trial:%zu", trial), "attempt", 0, "trial",
                               (json_int_t)trial, "resumed_from", gang_json_text(run->status, "id"),
                               "earlier_task", gang_json_text(task, "task"));
    const char *change;
    const json_t *unused;
    json_object_foreach(changes, change, unused)
        json_array_append_new(gang_json_list_within(result, "stale"), json_string(change));
    for (const char *const *field = gang_result_fields; *field; field++)
        if (!json_object_get(result, *field) && !json_is_null(json_object_get(task, *field)))
            json_object_set(result, *field, json_object_get(task, *field));
    json_object_set(result, "metrics", json_object_get(task, "metrics"));
    if (json_object_set(result, "choice", json_object_get(task, "choice")) == 0)
        json_object_set(result, "params", json_object_get(task, "params"));
    if (!has_same(matching, run, "sweep.halving"))
        json_object_del(result, "rungs"); /* they are of another metric, or of other reports */
    json_array_append_new(matching->job->sweep->carried, result);

    GANG_AUTO_FREE char *path = value_path(run, task);
    json_array_append_new(matching->resume->value_files, json_string_nocheck(path));
    matching->is_carried[trial] = true;
    matching->failed += gang_text_is(gang_json_text(task, "state"), "failed");
}

/* Keys of another version cannot be compared, so such trials go by their parameters as shown. */
static char *key_of(const json_t *trial, bool by_params)
{
    if (!by_params)
        return gang_format("%s", gang_json_text(trial, "key"));
    char *text = json_dumps(json_object_get(trial, "params"), JSON_ENCODE_ANY | JSON_SORT_KEYS);
    return text ? text : gang_format("%s", "");
}

/* A new object, from each key to the numbers of the trials that have it, last first. */
static json_t *index_trials(const json_t *trials, bool by_params)
{
    json_t *index = json_object();
    for (size_t i = json_array_size(trials); i-- > 0;) {
        json_auto_t *trial = gang_json_unfold(trials, i);
        GANG_AUTO_FREE char *key = key_of(trial, by_params);
        json_array_append_new(gang_json_list_within(index, key), json_integer((json_int_t)i));
    }
    return index;
}

/* The number of the first trial with this key that has not been taken yet, or -1. */
static int take_trial(const json_t *index, const char *key)
{
    json_t *numbers = json_object_get(index, key);
    size_t count = json_array_size(numbers);
    if (count == 0)
        return -1;
    int number = (int)json_integer_value(json_array_get(numbers, count - 1));
    json_array_remove(numbers, count - 1);
    return number;
}

static void match_run(struct matching *matching, const struct gang_run *run, json_t *shared_changes)
{
    const struct gang_sweep *sweep = matching->job->sweep;
    const json_t *earlier_trials = gang_json_at(run->job, "sweep.trials");
    bool by_params = sweep->warm && !parts_of(run);
    json_auto_t *index = index_trials(earlier_trials, by_params);
    for (size_t i = 0; i < json_array_size(sweep->trials); i++) {
        json_auto_t *trial = gang_json_unfold(sweep->trials, i);
        if (matching->is_carried[i] || (by_params && !gang_json_flag(trial, "is_plain")))
            continue;
        GANG_AUTO_FREE char *key = key_of(trial, by_params);
        int number = take_trial(index, key);
        if (number < 0)
            continue;
        matching->common++;
        const json_t *task = json_array_get(json_object_get(run->status, "tasks"), (size_t)number);
        if (!is_worth_keeping(run, task, matching->retry_failed))
            continue;
        json_auto_t *changes = json_copy(shared_changes);
        json_auto_t *before = gang_json_unfold(earlier_trials, (size_t)number);
        find_own_changes(matching, run, task, before, trial, changes);
        bool is_stale = json_object_size(changes) > 0;
        if (!is_stale)
            json_array_set(matching->changes, i, json_null());
        else if (json_is_null(json_array_get(matching->changes, i)))
            json_array_set(matching->changes, i, changes);
        if (!is_stale || matching->keeps_stale)
            carry(matching, run, task, i, changes);
    }
}

/* Adds to `all` what has made any trial's result stale, and returns the number of those trials. */
static int64_t gather_changes(const struct matching *matching, json_t *all)
{
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(matching->changes); i++)
        count += json_object_update(all, json_array_get(matching->changes, i)) == 0;
    return count;
}

static struct gang_list list_changes(json_t *changes)
{
    struct gang_list list = {0};
    const char *name;
    const json_t *unused;
    json_object_foreach(changes, name, unused)
        gang_list_add(&list, "%s", name);
    return list;
}

static void say_tally(const struct matching *matching, const char *source)
{
    const struct gang_sweep *sweep = matching->job->sweep;
    gang_say("resuming run %s: %zu of %s are finished", source, json_array_size(sweep->carried),
             gang_count_label((int64_t)json_array_size(sweep->trials), "trial").text);
    if (matching->failed)
        gang_say("%zu of those failed; %s would run them again", matching->failed,
                 sweep->warm ? "retry_failed=True" : "--retry-failed");
}

int gang_resume_from_run(struct gang_resume *resume, struct gang_job *job,
                         const struct gang_run *earlier, bool retry_failed,
                         struct gang_error *error)
{
    const char *id = gang_json_text(earlier->status, "id");
    bool warm = job->sweep->warm;
    if (!is_same_kind(job, earlier))
        return gang_fail(error, "run %s swept a %s; resume it with %s", id,
                         gang_json_text_of(earlier->job, "sweep.of"),
                         warm ? "`gangline sweep --resume`" : "gangline.sweep(..., resume=)");
    AUTO_MATCHING struct matching matching = begin_matching(resume, job, true, retry_failed);
    json_auto_t *shared_changes = find_shared_changes(job, earlier);
    match_run(&matching, earlier, shared_changes);

    if (matching.common == 0)
        gang_job_warn(job, "run %s has no trial with the parameters of any of these", id);
    json_auto_t *all = json_object();
    int64_t stale = gather_changes(&matching, all);
    struct gang_list changes = list_changes(all);
    if (stale)
        gang_job_warn(job,
                      "keeping %s of run %s from before a change to %s; %s in place of %s would "
                      "run those trials again",
                      gang_count_label(stale, "result").text, id, gang_list_text(&changes),
                      warm ? "resume=True" : "--resume-unchanged", warm ? "the run" : "--resume");
    say_tally(&matching, id);
    return 0;
}

/* Returns 0, whether or not the run has anything to give; or -1. */
static int take_from(struct matching *matching, const char *id, struct gang_list *sources,
                     struct gang_error *error)
{
    struct gang_run *run = gang_resume_open(id, error);
    if (!run)
        return -1;
    const json_t *carried = matching->job->sweep->carried;
    size_t before = json_array_size(carried);
    json_auto_t *no_changes = json_object();
    match_run(matching, run, no_changes);
    if (json_array_size(carried) == before) {
        gang_run_close(run);
        return 0;
    }
    struct gang_resume *resume = matching->resume;
    resume->runs = gang_grow(resume->runs, resume->run_count, sizeof *resume->runs);
    resume->runs[resume->run_count++] = run;
    gang_list_add(sources, "%s", id);
    return 0;
}

/* A new object as from find_shared_changes, or NULL if the folder has no sweep of this name. */
static json_t *compare_with_folder(const struct gang_job *job, const char *runs, const char *id)
{
    GANG_AUTO_FREE char *folder = gang_format("%s/%s", runs, id);
    struct gang_error ignored;
    GANG_AUTO_RUN struct gang_run *run = gang_run_open_lean(folder, &ignored);
    if (!run || !gang_text_is(gang_json_text(run->job, "name"), job->name) ||
        !is_same_kind(job, run))
        return NULL;
    return find_shared_changes(job, run);
}

/* `newest` is the last sweep of this name, with what has changed since for all trials. */
static void say_what_is_kept(const struct matching *matching, struct gang_list *sources,
                             const char *newest, json_t *newest_changes)
{
    json_auto_t *all = json_object();
    int64_t stale = gather_changes(matching, all);
    bool is_all_new = !sources->count && json_object_size(newest_changes) > 0;
    struct gang_list changes = list_changes(is_all_new ? newest_changes : all);
    if (sources->count) {
        say_tally(matching, gang_list_text(sources));
        if (stale)
            gang_say("running %s again, after a change to %s",
                     gang_count_label(stale, "trial").text, gang_list_text(&changes));
    } else if (changes.count) {
        GANG_AUTO_FREE char *advice = matching->job->sweep->warm
                                          ? gang_format("resume=\"%s\"", newest)
                                          : gang_format("--resume %s", newest);
        gang_say("starting afresh, after a change to %s; %s would keep that run's results",
                 gang_list_text(&changes), advice);
    }
}

int gang_resume_unchanged(struct gang_resume *resume, struct gang_job *job, bool retry_failed,
                          struct gang_error *error)
{
    GANG_AUTO_FREE char *runs = gang_runs_folder(error);
    json_auto_t *ids = runs ? gang_runs_list(runs, error) : NULL;
    if (!ids)
        return -1;
    AUTO_MATCHING struct matching matching = begin_matching(resume, job, false, retry_failed);
    const struct gang_sweep *sweep = job->sweep;
    size_t wanted = json_array_size(sweep->trials);
    struct gang_list sources = {0};
    const char *newest = NULL;
    json_auto_t *newest_changes = NULL;
    for (size_t i = 0; i < json_array_size(ids) && json_array_size(sweep->carried) < wanted; i++) {
        const char *id = gang_json_text_at(ids, i);
        json_auto_t *changes = compare_with_folder(job, runs, id);
        if (changes && !newest) {
            newest = id;
            newest_changes = json_incref(changes);
        }
        if (changes && json_object_size(changes) == 0 &&
            take_from(&matching, id, &sources, error) < 0)
            return -1;
    }

    if (newest)
        say_what_is_kept(&matching, &sources, newest, newest_changes);
    return 0;
}

void gang_resume_close(struct gang_resume *resume)
{
    for (size_t i = 0; i < resume->run_count; i++)
        gang_run_close(resume->runs[i]);
    free(resume->runs);
    json_decref(resume->value_files);
}

int gang_resume_copy_values(const struct gang_job *job, const struct gang_resume *resume,
                            const struct gang_record *record, struct gang_error *error)
{
    GANG_AUTO_FREE char *results = gang_format("%s/" GANG_RESULTS_FOLDER, record->folder);
    for (size_t i = 0; i < json_array_size(job->sweep->carried); i++) {
        const json_t *result = json_array_get(job->sweep->carried, i);
        off_t size = gang_json_integer(result, "value_bytes");
        const char *from = gang_json_text_at(resume->value_files, i);
        GANG_AUTO_FREE char *to =
            gang_result_path(record->folder, gang_json_text(result, "task"), 0);
        if (size == 0 || (gang_folder_make(results) == 0 && link(from, to) == 0))
            continue;
        GANG_AUTO_CLOSE int fd = open(from, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || gang_file_copy(to, fd, 0, size) < 0)
            return gang_fail_errno(error, "cannot copy %s to %s", from, to);
    }
    return 0;
}
