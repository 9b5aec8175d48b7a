/* gangline sweep */
#include "spec/sweep.h"
#include "base/file.h"
#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/identity.h"
#include "cli/job_options.h"
#include "cli/launch.h"
#include "cli/resume.h"
#include "spec/space.h"

#include <limits.h>
#include <string.h>

static bool is_option(const struct gang_given *given, const char *name)
{
    return gang_text_is(given->option->name, name);
}

static int read_space(json_t *rows, json_t *axes, const struct gang_given *given,
                      struct gang_error *error)
{
    if (is_option(given, "--list"))
        return json_array_size(rows) ? gang_fail(error, "--list is given twice; join the files")
                                     : gang_space_read_list(rows, given->value, error);
    if ((is_option(given, "--grid") && gang_space_add_grid(axes, given->value, error) < 0) ||
        (is_option(given, "--range") && gang_space_add_range(axes, given->value, error) < 0))
        return gang_fail(error, "%s %.200s: %s", given->spelling, given->value, error->text);
    return 0;
}

static int read_typed_trials(struct gang_sweep *sweep, const struct gang_arguments *arguments,
                             struct gang_error *error)
{
    json_auto_t *rows = json_array();
    json_auto_t *axes = json_object();
    for (int i = 0; i < arguments->given_count; i++)
        if (read_space(rows, axes, &arguments->given[i], error) < 0)
            return -1;
    int draws;
    int seed;
    if (gang_option_number(arguments, "--random", &draws, error) < 0 ||
        gang_option_number(arguments, "--seed", &seed, error) < 0)
        return -1;
    if (json_object_size(axes) == 0 && (json_array_size(rows) == 0 || draws >= 0))
        return gang_fail(error,
                         "there is nothing to sweep over; write as in: gangline sweep --grid "
                         "lr=0.1,0.01 -- python train.py --lr {lr}");
    if (seed >= 0 && draws < 0)
        return gang_fail(error, "--seed is for --random; add that, or leave it out");
    return gang_space_expand(rows, axes, draws, GANG_MAX(seed, 0), sweep->trials, error);
}

static int read_trials(struct gang_sweep *sweep, const struct gang_arguments *arguments,
                       struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd = -1;
    if (gang_option_number(arguments, "--trials-fd", &fd, error) < 0)
        return -1;
    if (fd < 0)
        return read_typed_trials(sweep, arguments, error);
    GANG_AUTO_FREE char *path = gang_format("/proc/self/fd/%d", fd);
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    if (gang_file_read(path, INT_MAX, &text) < 0)
        return gang_fail_errno(error, "cannot read the trials");
    json_auto_t *given = gang_json_load_folded(gang_buffer_text(&text), text.size, "trials");
    if (!given)
        return gang_fail(error, "cannot read the trials, which are not valid JSON");
    sweep->asks = gang_option_value(arguments, "--caller-fd") != NULL;
    sweep->group_by = json_incref(json_object_get(given, "group_by"));
    sweep->warm = true;
    json_object_update(sweep->parts, json_object_get(given, "parts"));
    json_array_extend(sweep->trials, json_object_get(given, "trials"));
    return 0;
}

static int read_halving(struct gang_halving *halving, const struct gang_arguments *arguments,
                        struct gang_error *error)
{
    const char *goal = gang_option_value(arguments, "--halving");
    int factor;
    int after;
    if (gang_option_number(arguments, "--halving-factor", &factor, error) < 0 ||
        gang_option_number(arguments, "--halving-after", &after, error) < 0)
        return -1;
    if (!goal)
        return factor < 0 && after < 0
                   ? 0
                   : gang_fail(error, "name the metric, as in --halving min:loss");
    const char *metric = gang_goal_parse(goal, &halving->maximize, error);
    if (!metric || !gang_text_is_valid(metric))
        return gang_fail(error, "--halving: %s", metric ? "it is not UTF-8 text" : error->text);
    gang_set_text(&halving->metric, metric);
    halving->factor = factor < 0 ? halving->factor : factor;
    halving->after = after < 0 ? halving->after : after;
    if (halving->factor < 2 || halving->after < 1)
        return gang_fail(error, "halving takes a factor from 2 up, after at least 1 report");
    return 0;
}

/* Those that say how this one run starts, and not what the sweep is. */
static bool is_passing(const struct gang_given *given)
{
    return is_option(given, "--resume") || is_option(given, "--resume-unchanged") ||
           is_option(given, "--retry-failed") || is_option(given, "--detach") ||
           is_option(given, "--json") || gang_text_is(given->option->value ?: "", "FD");
}

/* With `for_record`, the words to repeat the sweep with. A variable's value may be secret. */
static json_t *spell_options(const struct gang_arguments *arguments, bool for_record)
{
    json_t *words = json_array();
    for (const struct gang_given *given = arguments->given;
         given < arguments->given + arguments->given_count; given++) {
        if (for_record && is_passing(given))
            continue;
        bool secret = for_record && is_option(given, "--env");
        GANG_AUTO_FREE char *word =
            gang_format("%s%s%.*s", given->option->name, given->option->value ? "=" : "",
                        (int)strcspn(given->value, secret ? "=" : ""), given->value);
        json_array_append_new(words, gang_json_string(word));
    }
    return words;
}

static json_t *spell_arguments(const struct gang_arguments *arguments)
{
    json_t *words = spell_options(arguments, true);
    if (arguments->operand_count)
        json_array_append_new(words, gang_json_string(arguments->operands[0]));
    for (int i = -1; arguments->command && i < arguments->command_count; i++)
        json_array_append_new(words, gang_json_string(i < 0 ? "--" : arguments->command[i]));
    return words;
}

static struct gang_sweep *read_sweep(const struct gang_arguments *arguments,
                                     struct gang_error *error)
{
    struct gang_sweep *sweep = gang_sweep_create();
    const char *timeout = gang_option_value(arguments, "--timeout");
    if (timeout && (!gang_duration_parse(timeout, &sweep->timeout) || !sweep->timeout))
        gang_fail(error, "--timeout: \"%s\" is not a length of time above zero; write 90s or 5m",
                  timeout);
    else if (read_halving(&sweep->halving, arguments, error) == 0 &&
             read_trials(sweep, arguments, error) == 0) {
        sweep->arguments = sweep->warm ? NULL : spell_arguments(arguments);
        return sweep;
    }
    gang_sweep_destroy(sweep);
    return NULL;
}

static int resume_and_launch(struct gang_job *job, const struct gang_arguments *arguments,
                             const struct gang_run *earlier, struct gang_error *error)
{
    __attribute__((cleanup(gang_resume_close))) struct gang_resume resume = {0};
    bool retry = gang_option_value(arguments, "--retry-failed") != NULL;
    gang_identity_complete(job);
    if (earlier && gang_resume_from_run(&resume, job, earlier, retry, error) < 0)
        return -1;
    if (gang_option_value(arguments, "--resume-unchanged") &&
        gang_resume_unchanged(&resume, job, retry, error) < 0)
        return -1;
    return gang_launch_job(job, &resume, arguments, error);
}

static int launch(const struct gang_arguments *arguments, const struct gang_run *earlier,
                  struct gang_error *error)
{
    struct gang_sweep *sweep = read_sweep(arguments, error);
    struct gang_job *job = sweep ? gang_job_from_arguments(arguments, sweep, error) : NULL;
    if (!job)
        return -1;
    if (job->roles[0].replicas > 1 && !gang_option_value(arguments, "--slots"))
        gang_job_warn(job, "%s: is taken as the number of slots; each trial is still one process",
                      gang_job_place(job, &job->roles[0], "replicas"));
    int status = resume_and_launch(job, arguments, earlier, error);
    gang_job_destroy(job);
    return status;
}

/* Whether `word` is a recorded "--env=NAME" whose variable is given again. */
static bool is_given_again(const char *word, const json_t *added)
{
    for (size_t i = 0; gang_text_starts(word, "--env=") && i < json_array_size(added); i++) {
        const char *other = gang_json_text_at(added, i);
        if (gang_text_starts(other, word) && other[strlen(word)] == '=')
            return true;
    }
    return false;
}

/* `--resume RUN` with no trials repeats that run's arguments, with any new flags after its own. */
static int launch_as_before(const struct gang_arguments *arguments, const struct gang_run *earlier,
                            struct gang_error *error)
{
    const json_t *recorded = json_object_get(json_object_get(earlier->job, "sweep"), "arguments");
    if (!json_is_array(recorded))
        return gang_fail(error,
                         "run %s swept a function; resume it with gangline.sweep(..., resume=)",
                         gang_json_text(earlier->status, "id"));
    json_auto_t *words = json_deep_copy(recorded);
    json_auto_t *added = spell_options(arguments, false);
    size_t place = 0;
    while (place < json_array_size(words) && !gang_text_is(gang_json_text_at(words, place), "--"))
        if (is_given_again(gang_json_text_at(words, place), added))
            json_array_remove(words, place);
        else
            place++;
    for (size_t i = 0; i < json_array_size(added); i++)
        json_array_insert(words, place + i, json_array_get(added, i));
    GANG_AUTO_FREE char **argv = gang_allocate(json_array_size(words), sizeof *argv);
    for (size_t i = 0; i < json_array_size(words); i++)
        argv[i] = (char *)gang_json_text_at(words, i);

    struct gang_arguments repeated;
    int status =
        gang_arguments_parse(&repeated, &gang_cli_sweep, (int)json_array_size(words), argv, error);
    status = status == 0 ? launch(&repeated, earlier, error) : -1;
    gang_arguments_free(&repeated);
    return status;
}

static int sweep(const struct gang_arguments *arguments, struct gang_error *error)
{
    if (gang_option_value(arguments, "--workers"))
        return gang_fail(error, "--workers: a trial is one process; --slots says how many trials "
                                "run at a time");
    const char *name = gang_option_value(arguments, "--resume");
    bool takes_unchanged = gang_option_value(arguments, "--resume-unchanged") != NULL;
    if (name && takes_unchanged)
        return gang_fail(error, "choose one of --resume and --resume-unchanged");
    if (!name && !takes_unchanged && gang_option_value(arguments, "--retry-failed"))
        return gang_fail(error,
                         "--retry-failed goes with --resume; in one run, --restarts does it");
    GANG_AUTO_RUN struct gang_run *earlier = name ? gang_resume_open(name, error) : NULL;
    if (name && !earlier)
        return -1;
    bool bare = earlier && !arguments->command && !arguments->operand_count;
    static const char *const sources[] = {"--grid", "--range", "--list", "--trials-fd"};
    for (size_t i = 0; i < GANG_COUNT(sources); i++)
        bare = bare && !gang_option_value(arguments, sources[i]);
    return (bare ? launch_as_before : launch)(arguments, earlier, error);
}

static int sweep_for_caller(const struct gang_arguments *arguments, struct gang_error *error)
{
    return gang_launch_for_caller(sweep, arguments, error);
}

static const struct gang_option options[] = {
    {"--grid", .value = "KEY=A,B,...", .help = "a key's values; may be repeated"},
    {"--list", .value = "FILE", .help = "a YAML or JSON list, with a mapping for each trial"},
    {"--random", .value = "N", .help = "draw N trials, in place of every combination"},
    {"--range", .value = "KEY=LOW:HIGH",
     .help = "for --random: 1:9 draws integers, 1.0:9 any, 1:9:log on a log scale"},
    {"--seed", .value = "N", .help = "for --random; 0 by default"},
    {"--slots", NULL, "N", "trials at a time; by default, as many as fit", "replicas"},
    {"--timeout", .value = "TIME", .help = "how long one trial may run"},
    {"--halving", .value = "min:METRIC", .help = "stop poor trials early; or max:METRIC"},
    {"--halving-factor", .value = "N",
     .help = "one trial in N goes on from each rung; 3 by default"},
    {"--halving-after", .value = "N", .help = "the first rung is the Nth report; 1 by default"},
    {"--resume", .value = "RUN", .help = "keep that sweep's finished trials, and run the rest"},
    {"--resume-unchanged",
     .help = "keep the finished trials of sweeps with this name, unless they are stale"},
    {"--retry-failed", .help = "when resuming, run the failed trials again too"},
    {"--trials-fd", .value = "FD"}, /* a function's trials, from gangline.sweep */
    {0},
};

const struct gang_subcommand gang_cli_sweep = {
    .name = "sweep",
    .usage = GANG_JOB_USAGE,
    .summary = "Run a command once for each set of parameters",
    .details =
        "{KEY} in the command is filled in for each trial. A trial's value is the last metrics\n"
        "that it logged with gangline.log, and `gangline results` shows them. A trial that fails\n"
        "stops no other; the exit status is then that of the first to fail.\n\n"
        "  gangline sweep --grid lr=0.1,0.01 --grid units=32,64 -- python train.py {lr} {units}\n"
        "  gangline sweep --range lr=1e-4:0.1:log --random 20 -- python train.py {lr}\n"
        "  gangline sweep --resume last",
    .options = {options, gang_job_options, gang_launch_options},
    .most_operands = 1,
    .takes_command = true,
    .run = sweep_for_caller,
};
