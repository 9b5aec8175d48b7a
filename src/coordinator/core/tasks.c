#include "coordinator/core/tasks.h"

#include "base/json.h"

void gang_task_note_exit(struct gang_core *core, struct gang_seat *seat,
                         const struct gang_message_exited *message)
{
    struct gang_outcome *outcome = &seat->task.outcome;
    int code = message->exit_code;
    bool stopped = message->stopped;
    *outcome = (struct gang_outcome){.state = code == 0 ? "succeeded" : "failed",
                                     .status = code < 0 ? GANG_EXIT_ERROR : code,
                                     .exit_code = code,
                                     .cause_code = gang_cause_named(message->cause_code),
                                     .hopeless = code < 0};
    snprintf(outcome->cause, sizeof outcome->cause, "%s", message->cause);
    if (stopped)
        outcome->state = "stopped";
    gang_seat_move(core, seat, GANG_SEAT_DRAINING);
}

void gang_task_record_exit(struct gang_core *core, const struct gang_seat *seat, json_t *usage)
{
    const struct gang_outcome *outcome = &seat->task.outcome;
    if (seat->task.is_exit_recorded)
        return;
    json_t *fields =
        json_pack("{ss so so}", "state", outcome->state, "exit_code",
                  gang_json_natural(outcome->exit_code), "cause", gang_json_string(outcome->cause));
    gang_cause_set(fields, outcome->cause_code);
    json_object_update_missing(fields, usage);
    gang_seat_record(core, seat, "exit", fields);
}

void gang_task_note_drained(struct gang_core *core, struct gang_seat *seat,
                            const struct gang_message_drained *message)
{
    int leftovers = message->leftovers;
    if (leftovers)
        gang_core_note(core, "%s left processes running, so %d had to be ended",
                       gang_seat_name(seat).text, leftovers);
    gang_task_record_exit(core, seat, message->json);
    gang_seat_move(core, seat, GANG_SEAT_IDLE);
}

bool gang_task_failed_by_itself(const struct gang_seat *seat)
{
    int code = seat->task.outcome.exit_code;
    return seat->task.quits && code > 0 && code < GANG_EXIT_SIGNAL;
}
