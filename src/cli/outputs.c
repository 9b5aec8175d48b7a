/* gangline outputs */
#include "journal/outputs.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/find.h"
#include "cli/stored.h"
#include "engine/type.h"
#include "journal/folder.h"
#include "journal/snapshots.h"
#include "outputs/draft.h"

#include <fcntl.h>
#include <limits.h>

enum {
    COPY_SIZE = 1 << 20,
    MOST_RESUMES = 1000, /* in a chain, which a damaged record could make a circle of */
};

/* Where one task's outputs are. For a trial whose result was reused, that is an earlier run. */
struct source {
    const char *task;
    struct gang_run *run;
    const json_t *manifest;
};

struct selection {
    struct source *sources;
    size_t count;
    bool is_one_task;       /* that was asked for, so its files need no folder of their own */
    struct gang_run **runs; /* the first is the one that was named */
    size_t run_count;
};

static void free_selection(struct selection *selection)
{
    for (size_t i = 0; i < selection->run_count; i++)
        gang_run_close(selection->runs[i]);
    free(selection->runs);
    free(selection->sources);
}

static struct gang_run *open_run(struct selection *selection, const char *name,
                                 struct gang_error *error)
{
    for (size_t i = 0; i < selection->run_count; i++)
        if (gang_text_is(gang_json_text(selection->runs[i]->status, "id"), name))
            return selection->runs[i];
    struct gang_run *run = gang_cli_find(name, error);
    if (!run)
        return NULL;
    gang_run_catch_up(run);
    gang_snapshots_forget(run->outputs);
    selection->runs = gang_grow(selection->runs, selection->run_count, sizeof *selection->runs);
    return selection->runs[selection->run_count++] = run;
}

static int add_source(struct selection *selection, const char *task, struct gang_error *error)
{
    struct gang_run *run = selection->runs[0];
    const char *there = task;
    for (int i = 0; i < MOST_RESUMES && json_object_get(run->reused, there); i++) {
        const json_t *origin = json_object_get(run->reused, there);
        there = gang_json_text(origin, "task");
        if (!(run = open_run(selection, gang_json_text(origin, "run"), error)))
            return gang_fail_in(error, "the outputs of %s are in the run that it was resumed from",
                                task);
    }
    selection->sources = gang_grow(selection->sources, selection->count, sizeof(struct source));
    selection->sources[selection->count++] =
        (struct source){task, run, json_object_get(run->outputs, there)};
    return 0;
}

/* 0, unless the run has succeeded without that rank. The lowest that was left has then saved. */
static int find_head(const struct gang_run *run)
{
    int head = INT_MAX;
    size_t i;
    const json_t *task;
    json_array_foreach(json_object_get(run->status, "tasks"), i, task)
        if (gang_text_is(gang_json_text(task, "state"), "succeeded"))
            head = GANG_MIN(head, gang_json_int_or(task, "rank", INT_MAX));
    bool has_succeeded = gang_text_is(gang_json_text(run->status, "state"), "succeeded");
    return has_succeeded && head != INT_MAX ? head : 0;
}

/* `wanted` is a task, a role, or NULL for the head; or in a sweep, for all trials. */
static bool is_chosen(const json_t *task, const char *wanted, int head)
{
    if (wanted)
        return gang_text_is(gang_json_text(task, "task"), wanted) ||
               gang_text_is(gang_json_text(task, "role"), wanted);
    return json_object_get(task, "params") || gang_json_int_or(task, "rank", -1) == head;
}

static int select_tasks(struct selection *selection, const char *wanted, struct gang_error *error)
{
    const struct gang_run *run = selection->runs[0];
    struct gang_list all = {0};
    int head = find_head(run);
    size_t i;
    const json_t *task;
    json_array_foreach(json_object_get(run->status, "tasks"), i, task) {
        gang_list_add(&all, "%s", gang_json_text(task, "task"));
        if (is_chosen(task, wanted, head) &&
            add_source(selection, gang_json_text(task, "task"), error) < 0)
            return -1;
    }
    if (wanted && !selection->count)
        return gang_fail(error, "run %s has no task \"%s\"; it has %s",
                         gang_json_text(run->status, "id"), wanted, gang_list_text(&all));
    selection->is_one_task =
        wanted ? strchr(wanted, ':') != NULL : !json_object_get(run->job, "sweep");
    return 0;
}

static int by_path(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Adds {task, path, bytes} for each file, in the order of their paths. */
static void list_files(const struct source *source, json_t *files)
{
    size_t count = 0;
    GANG_AUTO_FREE const char **paths =
        gang_allocate(json_object_size(source->manifest) + 1, sizeof *paths);
    const char *path;
    const json_t *entry;
    json_object_foreach((json_t *)source->manifest, path, entry)
        paths[count++] = path;
    qsort(paths, count, sizeof *paths, by_path);
    for (size_t i = 0; i < count; i++) {
        json_int_t bytes = gang_json_integer(json_object_get(source->manifest, paths[i]), "bytes");
        json_array_append_new(
            files, json_pack("{ss ss sI}", "task", source->task, "path", paths[i], "bytes", bytes));
    }
}

static int fetch_from_cluster(const struct selection *selection, const struct gang_run *run,
                              struct gang_error *error)
{
    json_auto_t *digests = json_object();
    for (size_t i = 0; i < selection->count; i++)
        if (selection->sources[i].run == run)
            gang_outputs_add_digests(selection->sources[i].manifest, digests);
    if (gang_cli_fetch_outputs(run, digests, error) == 0)
        return 0;
    return gang_fail(error, "cannot fetch the outputs of run %s: %s%s",
                     gang_json_text(run->status, "id"), error->text,
                     run->over ? "" : "; if the task has replaced a file just now, try again");
}

static int copy_file(const struct source *source, const char *path, const json_t *entry,
                     const char *folder, struct gang_error *error)
{
    if (json_object_get(entry, "link"))
        return gang_output_make_link(folder, path, entry, error);
    const char *digest = gang_json_text(entry, "digest");
    GANG_AUTO_FREE char *content = gang_output_path(source->run->folder, digest);
    if (!gang_output_is_digest(digest))
        return gang_fail(error, "the journal's entry for %s is damaged", path);
    GANG_AUTO_CLOSE int fd = open(content, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return gang_fail_errno(error, "cannot read %s, which holds %s", content, path);
    GANG_AUTO_DRAFT struct gang_draft *draft = gang_draft_of_file(folder, path, entry, error);
    if (!draft)
        return -1;
    GANG_AUTO_FREE char *block = gang_must(malloc(COPY_SIZE));
    for (ssize_t size; (size = read(fd, block, COPY_SIZE)) != 0;) {
        if (size < 0)
            return gang_fail_errno(error, "cannot read %s, which holds %s", content, path);
        if (gang_draft_write(draft, block, (size_t)size, error) < 0)
            return -1;
    }
    return gang_draft_publish(draft, error);
}

static int copy_task(const struct source *source, const char *target, bool has_own_folder,
                     struct gang_error *error)
{
    GANG_AUTO_FREE char *name = gang_task_file_name(has_own_folder ? source->task : "");
    GANG_AUTO_FREE char *folder = gang_format("%s%s%s", target, *name ? "/" : "", name);
    if (json_object_size(source->manifest) && gang_folder_make_as(folder, 0777) < 0)
        return gang_fail_errno(error, "cannot make %s", folder);
    const char *path;
    const json_t *entry;
    json_object_foreach((json_t *)source->manifest, path, entry)
        if (copy_file(source, path, entry, folder, error) < 0)
            return -1;
    return 0;
}

static int copy_all(const struct selection *selection, const char *target, struct gang_error *error)
{
    if (!*target)
        return gang_fail(error, "--output: name a folder");
    for (size_t i = 0; i < selection->run_count; i++)
        if (fetch_from_cluster(selection, selection->runs[i], error) < 0)
            return -1;
    for (size_t i = 0; i < selection->count; i++)
        if (copy_task(&selection->sources[i], target, !selection->is_one_task, error) < 0)
            return -1;
    return 0;
}

static void explain_none(const struct gang_run *run)
{
    const struct gang_engine_type *engine = gang_engine_find(gang_json_text(run->job, "engine"));
    struct gang_list others = {0};
    const char *task;
    const json_t *manifest;
    json_object_foreach(run->outputs, task, manifest)
        if (json_object_size(manifest))
            gang_list_add(&others, "%s", task);
    if (engine && engine->traits.is_local)
        gang_say("the tasks ran on this machine, so their files are where they wrote them");
    else if (others.count)
        gang_say("that task has no outputs; these have: %s", gang_list_text(&others));
    else
        gang_say("run %s has no outputs", gang_json_text(run->status, "id"));
}

static void print_files(const json_t *files, bool with_tasks)
{
    size_t i;
    const json_t *file;
    json_array_foreach(files, i, file) {
        GANG_AUTO_BUFFER struct gang_buffer path = {0};
        gang_text_quote(&path, gang_json_text(file, "path"));
        if (with_tasks)
            printf("%-12s ", gang_json_text(file, "task"));
        printf("%10s  %s\n", gang_size_label(gang_json_integer(file, "bytes")).text,
               gang_buffer_text(&path));
    }
}

static int outputs(const struct gang_arguments *arguments, struct gang_error *error)
{
    __attribute__((cleanup(free_selection))) struct selection selection = {0};
    char *wanted = arguments->operand_count > 1 ? arguments->operands[1] : NULL;
    const char *target = gang_option_value(arguments, "--output");
    if (wanted)
        gang_text_lower(wanted);
    if (!open_run(&selection, arguments->operands[0], error) ||
        select_tasks(&selection, wanted, error) < 0)
        return -1;
    if (target && copy_all(&selection, target, error) < 0)
        return -1;

    json_auto_t *files = json_array();
    for (size_t i = 0; i < selection.count; i++)
        list_files(&selection.sources[i], files);
    int64_t count = (int64_t)json_array_size(files);
    if (gang_option_value(arguments, "--json"))
        gang_print_json(files);
    else if (count == 0)
        explain_none(selection.runs[0]);
    else if (target)
        gang_say("copied %s to %s", gang_count_label(count, "file").text, target);
    else
        print_files(files, !selection.is_one_task);
    return 0;
}

static const struct gang_option options[] = {
    {"--output", "-o", "DIR", "copy the files into this folder, over any of the same names"},
    GANG_JSON_OPTION,
    {0},
};

const struct gang_subcommand gang_cli_outputs = {
    .name = "outputs",
    .usage = "RUN [TASK] [-o DIR] [--json]",
    .summary = "List or fetch the files that a run's tasks wrote on a cluster",
    .details = GANG_RUN_HELP
    "\nTASK is one task, such as worker:1 or trial:3, or a whole role. By default it is rank 0,\n"
    "or all trials of a sweep. Several tasks' files are copied to folders such as DIR/trial.3.",
    .options = {options},
    .least_operands = 1,
    .most_operands = 2,
    .run = outputs,
};
