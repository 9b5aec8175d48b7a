/* gangline tune */
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/job_options.h"
#include "cli/launch.h"
#include "engine/remote_run.h"
#include "journal/folder.h"
#include "report/table.h"
#include "tune/knobs.h"
#include "tune/protect.h"
#include "tune/speed.h"

enum {
    USUAL_MS = 10000
};

struct tuner {
    const struct gang_arguments *arguments;
    const struct gang_job *job; /* as the user gave it */
    struct gang_search search;
    struct gang_speed speed; /* with only its settings */
    int status;              /* to exit with, if the search is ended */
    struct gang_error *error;
};

static void remove_record(const json_t *status)
{
    const char *folder = gang_json_text(status, "folder");
    struct gang_error error;
    if (gang_folder_is_replica(folder) && gang_remote_remove(folder, &error) < 0)
        gang_say("warning: run %s is left: %s", gang_json_text(status, "id"), error.text);
    else
        gang_folder_remove(folder);
}

static int run_trial(const struct tuner *tuner, const int knobs[GANG_KNOBS],
                     struct gang_internal_job *internal)
{
    struct gang_job *job = gang_job_from_arguments(tuner->arguments, NULL, tuner->error);
    if (!job)
        return -1;
    json_array_clear(job->warnings); /* they have been said */
    gang_knobs_apply(knobs, job);
    if (!gang_option_value(tuner->arguments, "--keep-writes"))
        gang_protect_files(job);
    job->restarts = 0;
    for (int i = 0; i < job->role_count; i++)
        json_object_set_new(job->roles[i].program.env, "GANGLINE_TUNE", json_string("1"));
    int status = gang_launch_internal(job, internal, tuner->error);
    gang_job_destroy(job);
    return status;
}

static int give_up(struct tuner *tuner, const struct gang_speed *speed, bool has_run)
{
    if (has_run && *speed->metric.text)
        tuner->status =
            gang_fail(tuner->error, "the script logged no \"%s\" above 0 with gangline.log",
                      speed->metric.text);
    else if (has_run)
        tuner->status = gang_fail(
            tuner->error, "in ten minutes the script took no step that could be counted, and did "
                          "not end; have it call gangline.log(samples_per_second=...)");
    else if (speed->began > 0 && !gang_option_value(tuner->arguments, "--keep-writes"))
        gang_say(
            "a trial may not write to HDFS or to a pod's volumes, nor to a file that cannot be "
            "overlaid; if that is the cause, have the script save nothing when GANGLINE_TUNE "
            "is set, or point it at a scratch folder and pass --keep-writes");
    return -1;
}

static double measure(void *owner, const int knobs[GANG_KNOBS])
{
    struct tuner *tuner = owner;
    struct gang_speed speed = tuner->speed;
    struct gang_internal_job internal = {gang_speed_watch, &speed};
    tuner->status = run_trial(tuner, knobs, &internal);
    json_auto_t *final = internal.status;
    bool has_run = final && (internal.was_cut || tuner->status == 0);
    double result = gang_speed_conclude(&speed, !internal.was_cut) * has_run;
    if (internal.interruption) {
        tuner->status = GANG_EXIT_SIGNAL + internal.interruption;
        return -1;
    }
    if (has_run)
        remove_record(final);
    if (result <= 0 && tuner->search.count == 1)
        return give_up(tuner, &speed, has_run);
    tuner->speed.yardstick = speed.yardstick;
    tuner->speed.metric = speed.metric;

    json_auto_t *keys = gang_knobs_describe(knobs, tuner->job);
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_knobs_spell(keys, &text);
    bool only_repeats = has_run && knobs[GANG_KNOB_SPLIT] > 1 && !speed.has_communicated;
    if (only_repeats)
        gang_say("%s: left out, since the workers never communicated", gang_buffer_text(&text));
    else if (result > 0)
        gang_say("%s: %.4g %s", gang_buffer_text(&text), result, gang_speed_unit(&speed));
    else
        gang_say("%s: %s", gang_buffer_text(&text),
                 tuner->status < 0 ? tuner->error->text : "no result");
    return only_repeats ? 0 : GANG_MAX(result, 0);
}

static json_t *describe(const struct tuner *tuner)
{
    const struct gang_search *search = &tuner->search;
    json_t *trials = json_array();
    for (const struct gang_candidate *trial = search->trials;
         trial < search->trials + search->count; trial++)
        json_array_append_new(trials,
                              json_pack("{so so si}", "settings",
                                        gang_knobs_describe(trial->knobs, tuner->job), "speed",
                                        trial->has_failed || !trial->runs
                                            ? json_null()
                                            : json_real(gang_candidate_speed(trial)),
                                        "runs", trial->runs));
    return json_pack("{so sO so}", "unit", gang_json_string(gang_speed_unit(&tuner->speed)), "best",
                     json_array_get(trials, search->best), "trials", trials);
}

static void print_advice(const struct gang_job *job, const json_t *settings)
{
    const char *aside = json_object_get(settings, "roles")
                            ? " (more workers also make a larger combined batch)"
                            : "";
    if (job->is_imported) {
        printf("\nFor `gangline run`%s:\n\n", aside);
        gang_knobs_print_flags(settings);
    } else {
        printf("\nFor the job file%s:\n\n", aside);
        gang_knobs_print(settings);
    }
    if (gang_text_is(gang_json_text_of(settings, "env.TF_ENABLE_ONEDNN_OPTS"), "1"))
        printf("\n# oneDNN is for this job alone: it can make a convolution of one image far "
               "slower.\n");
}

static void print(const struct gang_job *job, const json_t *report)
{
    const json_t *trial, *trials = json_object_get(report, "trials"),
                         *best = json_object_get(report, "best");
    double usual = gang_json_number(json_array_get(trials, 0), "speed");
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    struct gang_table table = {0};
    gang_table_headings(&table, GANG_HEADINGS("SPEED", "GAIN", "RUNS", "SETTINGS"));
    size_t i;
    json_array_foreach(trials, i, trial) {
        double speed = gang_json_number(trial, "speed");
        gang_knobs_spell(json_object_get(trial, "settings"), &text);
        gang_table_add(&table, speed > 0 ? "%.4g" : "-", speed);
        gang_table_add(&table, speed > 0 ? "%.2fx" : "-", speed / usual);
        gang_table_add_natural(&table, gang_json_integer(trial, "runs"));
        gang_table_add(&table, "%s%s", gang_buffer_text(&text), trial == best ? "  <- best" : "");
    }
    printf("The speed is in %s.\n\n", gang_json_text(report, "unit"));
    gang_table_print(&table);
    if (json_object_size(json_object_get(best, "settings")) == 0) {
        printf("\nNothing was clearly quicker, so the job file needs no change.\n");
        return;
    }
    print_advice(job, json_object_get(best, "settings"));
}

static int tune(const struct gang_arguments *arguments, struct gang_error *error)
{
    const char *time = gang_option_value(arguments, "--time");
    const char *metric = gang_option_value(arguments, "--metric");
    int64_t ms = USUAL_MS;
    if (time && (!gang_duration_parse(time, &ms) || ms == 0))
        return gang_fail(error, "--time: \"%s\" is not a length of time above zero; write 10s",
                         time);
    struct gang_job *job = gang_job_from_arguments(arguments, NULL, error);
    if (!job)
        return -1;
    if (!gang_option_value(arguments, "--keep-writes") &&
        !gang_option_value(arguments, "--allow-remote") &&
        gang_protect_check_stores(job, error) < 0) {
        gang_job_destroy(job);
        return -1;
    }
    gang_job_say_warnings(job);
    struct tuner tuner = {arguments,
                          job,
                          {.measure = measure, .owner = &tuner},
                          {metric ? GANG_BY_METRIC : GANG_BY_ANY, .seconds = (double)ms / 1000},
                          .error = error};
    snprintf(tuner.speed.metric.text, sizeof tuner.speed.metric.text, "%s", metric ?: "");
    gang_knobs_discover(job, &tuner.search);
    tuner.search.is_fixed[GANG_KNOB_SPLIT] |= gang_option_value(arguments, "--workers") != NULL;

    gang_say(
        "each trial starts the script anew, and stops it after %s of steps that can be counted",
        gang_duration_label(ms).text);
    if (gang_search_run(&tuner.search) == 0)
        tuner.status = 0;
    if (tuner.search.trials[0].runs) { /* even after Ctrl-C */
        json_auto_t *report = describe(&tuner);
        if (gang_option_value(arguments, "--json"))
            gang_print_json(report);
        else
            print(job, report);
    }
    free(tuner.search.trials);
    gang_job_destroy(job);
    return tuner.status;
}

static const struct gang_option options[] = {
    {"--time", .value = "TIME",
     .help = "how long each trial trains, after warming up; 10s by default"},
    {"--metric", .value = "NAME", .help = "a rate that the script logs, to go by"},
    {"--allow-remote", .help = "run a job that names a remote store, such as hdfs:// or s3://"},
    {"--keep-writes", .help = "let the trials write wherever the script does, over what is there"},
    GANG_JSON_OPTION,
    {0},
};

const struct gang_subcommand gang_cli_tune = {
    .name = "tune",
    .usage = GANG_JOB_USAGE,
    .summary = "Find the quickest CPU settings for a script, by short trials",
    .details =
        "It tries oneDNN, the number of workers, intra- and inter-op threads and KMP_BLOCKTIME,\n"
        "and leaves alone those that you set. It counts the batches of Keras's fit and of\n"
        "optimizers in eager loops; for any other, log a rate with gangline.log.\n"
        "What the trials write to files is thrown away.\n\n"
        "  gangline tune -- python train.py",
    .options = {options, gang_job_options},
    .most_operands = 1,
    .takes_command = true,
    .run = tune,
};
