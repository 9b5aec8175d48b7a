#include "cli/launch.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "cli/background.h"
#include "cli/find.h"
#include "cli/follow.h"
#include "cli/job_options.h"
#include "cli/rerun.h"
#include "cli/resume.h"
#include "cli/stored.h"
#include "coordinator/server/server.h"
#include "engine/bridge.h"
#include "host/other_launcher.h"
#include "host/spawn.h"
#include "journal/mirror.h"
#include "report/verdict.h"
#include "spec/sweep.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The descriptors that another front end, such as gangline.run, may pass; each -1 if absent. */
struct passed {
    int engine, payload, report, progress, replication_log, caller;
    struct gang_internal_job *internal; /* or NULL */
};

/* After a signal, how long output that nobody reads may keep us; and after a second Ctrl-C, how
 * long anything may. */
enum {
    TIMEOUT_SECONDS = 30,
    LAST_TIMEOUT_SECONDS = 3
};

static int coordinator_socket = -1;
static volatile sig_atomic_t interrupted;
static volatile sig_atomic_t is_reaping;
static volatile sig_atomic_t is_impatient; /* there was a second Ctrl-C */
static volatile sig_atomic_t
    is_following; /* the loop that prints has turned since the last alarm */

/* It is passed on from here, and not from the loop that prints, which a stuck terminal can block.
 */
static void pass_on_signal(int signal)
{
    int cause = errno;
    unsigned char number = (unsigned char)signal;
    is_impatient = is_impatient || (interrupted && signal == SIGINT);
    is_following = false;
    alarm(is_impatient ? LAST_TIMEOUT_SECONDS : TIMEOUT_SECONDS);
    interrupted = signal;
    send(coordinator_socket, &number, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    errno = cause;
}

static void give_up(int signal)
{
    if (is_impatient || !(is_following || is_reaping))
        _exit(GANG_EXIT_SIGNAL + interrupted);
    is_following = false;
    alarm(TIMEOUT_SECONDS);
}

static void trap_signals(void)
{
    signal(SIGALRM, give_up);
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < GANG_COUNT(signals); i++)
        if (signal(signals[i], pass_on_signal) == SIG_IGN && signals[i] == SIGHUP)
            signal(SIGHUP, SIG_IGN); /* under nohup */
}

/* Returns the process that stands for the coordinator here, or 0 if none is needed. */
static pid_t hand_over(struct gang_server_setup *setup, struct gang_error *error)
{
    gang_close_at(&setup->record->journal);
    const struct gang_remote_operations *remote = setup->engine->type->remote;
    if (remote->submit(setup->engine, setup->job, setup->record, setup->payload, error) < 0)
        return -1;
    if (setup->detached)
        return 0;
    return gang_cli_keep_fresh(setup->engine, setup->record->folder, &coordinator_socket, error);
}

static void watch_internal(void *owner, const struct gang_run *run, const json_t *event)
{
    struct gang_internal_job *internal = owner;
    if (internal->was_cut || !internal->watch || !internal->watch(internal->owner, run, event))
        return;
    internal->was_cut = true;
    send(coordinator_socket, &(char){SIGINT}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Shows the run until it ends, and gives the exit status. */
static int attend(struct gang_run *run, struct gang_watchdog watchdog, bool json,
                  const struct passed *passed)
{
    struct gang_internal_job *internal = passed->internal;
    pid_t coordinator = watchdog.coordinator;
    trap_signals();
    int failure = gang_follow(&(struct gang_follow){
        .run = run,
        .mode = json ? GANG_SCREEN_ASIDE : GANG_SCREEN_STREAMS,
        .attempt = -1,
        .to_the_end = true,
        .with_notes = true,
        .bell = coordinator_socket,
        .needs_bell = run->is_replica,
        .hurry = &interrupted,
        .has_turned = &is_following,
        .progress = &(struct gang_progress){.fd = passed->progress},
        .caller = passed->caller < 0 ? NULL : &(int){passed->caller},
        .watchdog = run->is_replica ? NULL : &watchdog,
        .watch = internal ? watch_internal : NULL,
        .owner = internal,
    });
    /* As in any pipeline, a reader that has gone ends the writer. */
    if (failure && failure != EPIPE)
        gang_say("cannot show the output: %s", strerror(failure));
    if (failure)
        pass_on_signal(SIGPIPE);
    /* Nothing is printed while the tasks have their grace, and the coordinator has deadlines. */
    is_reaping = true;
    bool lacks_outputs = !gang_watchdog_reap(coordinator) && run->is_replica;
    is_reaping = false;
    gang_run_catch_up(run);
    if (run->is_replica && !run->over) {
        const char *id = gang_json_text(run->status, "id");
        gang_say("the run goes on; see `gangline logs %s -f`, or `gangline kill %s`", id, id);
        return interrupted ? GANG_EXIT_SIGNAL + interrupted : GANG_EXIT_ERROR;
    }
    if (!internal || (!internal->was_cut && gang_json_int_or(run->status, "exit_status", 1) != 0))
        gang_verdict_say(run);
    struct gang_error error;
    if (gang_mirror_await(run, &error) < 0) {
        gang_say("%s", error.text);
        json_object_set_new(run->status, "folder", gang_json_string(run->folder));
        return GANG_EXIT_ERROR;
    }
    int status = gang_json_int_or(run->status, "exit_status", GANG_EXIT_ERROR);
    if (run->is_replica && interrupted == SIGINT && status == GANG_EXIT_SIGNAL + SIGTERM)
        return GANG_EXIT_SIGNAL + SIGINT;
    bool has_own_fault = lacks_outputs || (failure && failure != EPIPE);
    return status == 0 && has_own_fault ? GANG_EXIT_ERROR : status;
}

static void announce(const struct gang_job *job, const char *id)
{
    struct gang_label tasks =
        gang_count_label(gang_job_task_count(job), job->sweep ? "slot" : "task");
    GANG_AUTO_FREE char *trials =
        job->sweep
            ? gang_format(
                  "%s in ",
                  gang_count_label((int64_t)json_array_size(job->sweep->trials), "trial").text)
            : NULL;
    gang_say("run %s (%s): %s%s on the %s engine%s%s", id, job->name, trials ? trials : "",
             tasks.text, job->engine, job->engine_id ? ", as " : "",
             job->engine_id ? job->engine_id : "");
}

static int see_through(const struct gang_server_setup *setup, pid_t coordinator, bool json,
                       const struct passed *passed, struct gang_error *error)
{
    const struct gang_record *record = setup->record;
    bool needs_all_tasks = json || passed->internal;
    GANG_AUTO_RUN struct gang_run *run = (needs_all_tasks ? gang_run_open : gang_run_open_lean)(
        record->object_store ? record->object_store : record->folder, error);
    pid_t log_writer = run && passed->replication_log >= 0
                           ? gang_background_replication_log(record, passed->replication_log, error)
                           : 0;
    if (!run || log_writer < 0 ||
        (record->object_store && gang_background_mirror(setup, error) < 0))
        return -1;
    if (!passed->internal)
        announce(setup->job, record->id);
    const struct gang_watchdog watchdog = {coordinator, setup->job->timeouts.lost};
    int status = setup->detached ? 0 : attend(run, watchdog, json, passed);
    if (log_writer)
        waitpid(log_writer, NULL, 0);
    if (setup->detached)
        gang_say("follow it with `gangline logs %s -f`", record->id);
    if (json)
        gang_print_json(run->status);
    else if (setup->detached)
        printf("%s\n", record->id);
    if (passed->internal) {
        passed->internal->status = json_incref(run->status);
        passed->internal->cause = run->cause;
    }
    if (passed->report >= 0) {
        GANG_AUTO_BUFFER struct gang_buffer text = {0};
        gang_json_append(&text, run->status);
        gang_file_write_all(passed->report, text.data, text.size);
    }
    return status;
}

static int read_passed(const struct gang_arguments *arguments, struct passed *passed,
                       struct gang_error *error)
{
    bool bad = gang_option_number(arguments, "--engine-fd", &passed->engine, error) < 0 ||
               gang_option_number(arguments, "--payload-fd", &passed->payload, error) < 0 ||
               gang_option_number(arguments, "--report-fd", &passed->report, error) < 0 ||
               gang_option_number(arguments, "--log-fd", &passed->replication_log, error) < 0 ||
               gang_option_number(arguments, "--caller-fd", &passed->caller, error) < 0 ||
               gang_option_number(arguments, "--progress-fd", &passed->progress, error) < 0;
    return bad ? -1 : 0;
}

static int launch(struct gang_job *job, const struct gang_resume *resume,
                  const struct gang_arguments *arguments, struct gang_internal_job *internal,
                  struct gang_error *error)
{
    struct passed passed = {.internal = internal};
    if (read_passed(arguments, &passed, error) < 0)
        return -1;
    if (gang_option_value(arguments, "--needs-readers") &&
        gang_job_engine(job)->traits.lacks_readers)
        return gang_fail(
            error,
            "--on: the %s engine ships only the launcher, and no reader to count with; use another",
            job->engine);
    gang_spawn_raise_file_limit();
    gang_launcher_detect(job->setting);
    struct gang_server_setup setup = {
        .job = job,
        .engine = passed.engine >= 0 ? gang_bridge_create(&gang_callers_engine, passed.engine, -1)
                                     : gang_job_engine(job)->create(error),
        .payload = passed.payload,
        .detached = gang_option_value(arguments, "--detach") != NULL,
    };
    if (setup.engine && setup.engine->type->fit(setup.engine, job, error) == 0) {
        json_auto_t *description = gang_job_describe(job);
        gang_job_say_warnings(job);
        setup.record = gang_record_create(description, error);
    }
    if (setup.record && !internal && !job->sweep)
        gang_rerun_provide(job, setup.engine->type->traits.is_local, setup.record, arguments);
    bool ready = setup.record && gang_cli_prepare_store(job, setup.record, error) == 0 &&
                 (!resume || gang_resume_copy_values(job, resume, setup.record, error) == 0);
    pid_t coordinator = -1;
    if (ready)
        coordinator = setup.engine->type->remote
                          ? hand_over(&setup, error)
                          : gang_background_coordinate(&setup, &coordinator_socket, error);
    gang_engine_destroy(setup.engine); /* the coordinator has its own copy */

    int status = -1;
    if (coordinator >= 0)
        status = see_through(&setup, coordinator, gang_option_value(arguments, "--json") != NULL,
                             &passed, error);
    else if (setup.record)
        gang_record_discard(setup.record);
    gang_record_destroy(setup.record);
    return status;
}

int gang_launch_job(struct gang_job *job, const struct gang_resume *resume,
                    const struct gang_arguments *arguments, struct gang_error *error)
{
    return launch(job, resume, arguments, NULL, error);
}

int gang_launch_internal(struct gang_job *job, struct gang_internal_job *internal,
                         struct gang_error *error)
{
    int status = interrupted ? GANG_EXIT_SIGNAL + interrupted
                             : launch(job, NULL, &(struct gang_arguments){0}, internal, error);
    gang_close_at(&coordinator_socket);
    internal->interruption = interrupted;
    return status;
}

int gang_launch_for_caller(int (*command)(const struct gang_arguments *, struct gang_error *),
                           const struct gang_arguments *arguments, struct gang_error *error)
{
    struct passed passed;
    if (read_passed(arguments, &passed, error) < 0)
        return -1;
    if (passed.report >= 0)
        prctl(PR_SET_PDEATHSIG, SIGTERM); /* the run belongs to the caller that waits for it */
    int status = command(arguments, error);
    if (status >= 0 || passed.report < 0)
        return status;
    json_auto_t *report = json_pack("{so}", "error", gang_json_string(error->text));
    json_dumpfd(report, passed.report, JSON_COMPACT);
    return GANG_EXIT_ERROR;
}

const struct gang_option gang_launch_options[] = {
    {"--detach", "-d", .help = "print the run's id and return; the job outlives the terminal"},
    {"--json", .help = "print the final status as JSON; all other output goes to stderr"},
    {"--engine-fd", .value = "FD"},  /* a socket to an engine; see engine/bridge_messages.def */
    {"--payload-fd", .value = "FD"}, /* a file that tasks may fetch */
    {"--report-fd",
     .value = "FD"}, /* gets the final status (a sweep's has no tasks), or {"error": ...} */
    {"--progress-fd", .value = "FD"}, /* see report/progress.h */
    {"--caller-fd", .value = "FD"},   /* see cli/caller.h */
    {"--log-fd", .value = "FD"},      /* gets the record too; see journal/replication_log.h */
    {"--needs-readers"},              /* its command is `gangline count` */
    {0},
};
