#include "rig.h"

#include "check.h"

#include "agent/environment.h"
#include "base/file.h"
#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "journal/apply.h"
#include "spec/job_file.h"
#include "spec/sweep.h"

#include <sys/mman.h>

enum {
    FEW = 100,
    FAILOVER_MS = 10 * 60 * 1000,
};

void rig_open(struct rig *rig, const char *job_file)
{
    rig_open_sweep(rig, job_file, NULL, 0);
}

void rig_open_sweep(struct rig *rig, const char *job_file, struct gang_sweep *sweep, int trials)
{
    for (int i = 0; i < trials; i++)
        json_array_append_new(sweep->trials,
                              gang_json_fold(json_pack("{si ss}", "params", i, "key", "")));
    struct gang_error error;
    GANG_AUTO_CLOSE int fd = memfd_create("job", 0);
    assert_int_equal(gang_file_write_all(fd, job_file, strlen(job_file)), 0);
    *rig = (struct rig){gang_job_create(), .now = 1, .journal = json_array()};
    rig->job->sweep = sweep;
    rig->job->timeouts.failover = FAILOVER_MS;
    if (gang_job_read_call(rig->job, "test", fd, &error) < 0 ||
        gang_job_resolve(rig->job, &error) < 0)
        fail_msg("%s", error.text);
    rig->core = gang_core_create(rig->job, "run");
    rig_handle(rig, (struct gang_event){.kind = GANG_EVENT_BEGIN});
}

static void close_core(struct rig *rig)
{
    gang_core_destroy(rig->core);
    for (size_t i = 0; i < rig->order_count; i++)
        json_decref(rig->orders[i].action.body);
    free(rig->orders);
    rig->orders = NULL;
    rig->order_count = 0;
    if (rig->past)
        gang_past_close(rig->past);
    free(rig->past);
    gang_run_close(rig->run);
}

void rig_close(struct rig *rig)
{
    close_core(rig);
    gang_job_destroy(rig->job);
    json_decref(rig->journal);
}

/* Through text, as from a file. */
struct gang_run *rig_replay(const struct rig *rig)
{
    struct gang_run *run = gang_allocate(1, sizeof *run);
    *run = (struct gang_run){.tasks = json_object(), .journal = -1, .hold = -1};
    json_auto_t *first = json_pack("{so}", "job", gang_job_describe(rig->job));
    gang_apply_first(run, first);
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    for (size_t i = 0; i < json_array_size(rig->journal); i++) {
        assert_false(run->over);
        gang_buffer_clear(&line);
        gang_json_append(&line, json_array_get(rig->journal, i));
        json_auto_t *event = json_loadb(line.data, line.size, 0, NULL);
        assert_non_null(event);
        gang_apply_event(run, event);
    }
    return run;
}

void rig_fail_over(struct rig *rig, size_t lost_events)
{
    close_core(rig);
    for (; lost_events > 0 && json_array_size(rig->journal) > rig->lasting; lost_events--)
        json_array_remove(rig->journal, json_array_size(rig->journal) - 1);
    rig->lasting = json_array_size(rig->journal);
    rig->finished = false;
    rig->run = rig_replay(rig);
    rig->past = gang_allocate(1, sizeof *rig->past);
    gang_past_open(rig->past, rig->job);
    for (size_t i = 0; i < json_array_size(rig->journal); i++)
        gang_past_note(rig->past, json_array_get(rig->journal, i));
    rig->past->tasks = json_object_get(rig->run->status, "tasks");
    rig->core = gang_core_create(rig->job, "run");
    if (rig->past->attempts)
        gang_core_take_over(rig->core, rig->past);
    rig_handle(rig, (struct gang_event){.kind = GANG_EVENT_BEGIN});
}

static struct gang_message decode(json_t *head)
{
    struct gang_message message;
    struct gang_error error;
    if (gang_message_decode(head, &message, &error) < 0)
        fail_msg("%s", error.text);
    return message;
}

static void add_order(struct rig *rig, struct gang_action action)
{
    rig->orders = gang_grow(rig->orders, rig->order_count, sizeof *rig->orders);
    struct rig_order *order = &rig->orders[rig->order_count++];
    *order = (struct rig_order){.action = action};
    if (action.kind == GANG_ACTION_SEND)
        order->message = decode(action.body);
    /* As an agent would. It takes time by the square of the gang's size. */
    if (order->message.type == GANG_MESSAGE_START && rig->job->roles[0].replicas < FEW)
        gang_environment_join(order->message.start.env);
}

void rig_handle(struct rig *rig, struct gang_event event)
{
    event.now = rig->now;
    gang_core_handle(rig->core, &event);
    for (struct gang_action action; gang_core_take(rig->core, &action);) {
        assert_false(rig->finished);
        if (action.kind == GANG_ACTION_FINISH) {
            rig->finished = true;
        } else if (action.kind == GANG_ACTION_RECORD) {
            assert_non_null(action.body);
            json_array_append_new(rig->journal, action.body);
        } else {
            add_order(rig, action);
        }
    }
}

void rig_say(struct rig *rig, int slot, json_t *head)
{
    struct gang_message message = decode(head);
    rig_handle(rig, (struct gang_event){GANG_EVENT_MESSAGE, .slot = slot, .message = &message});
    json_decref(head);
}

void rig_hello(struct rig *rig, int slot, const char *host)
{
    json_auto_t *cpus = json_pack("[[ii]]", 0, 1);
    json_auto_t *addresses = json_pack("[{ss ss} {ss ss}]", "address", "bridge", "interface",
                                       "docker0", "address", host, "interface", "eth0");
    json_auto_t *ports = json_pack("[ii]", 10000 + slot, 20000 + slot);
    rig_say(rig, slot,
            GANG_MESSAGE(hello, .host = host, .network = host, .kernel = host, .cpus = cpus,
                         .addresses = addresses, .ports = ports));
}

void rig_exited(struct rig *rig, int slot, int code, bool stopped)
{
    GANG_AUTO_FREE char *cause = gang_format("exited with code %d", code);
    rig_say(rig, slot, GANG_MESSAGE(exited, .exit_code = code, .cause = cause, .stopped = stopped));
}

void rig_drained(struct rig *rig, int slot)
{
    rig_say(rig, slot, GANG_MESSAGE(drained));
}

void rig_end_slot(struct rig *rig, int slot, bool preempted)
{
    rig_handle(rig, (struct gang_event){
                        GANG_EVENT_SLOT_ENDED, .slot = slot, .reason = preempted ? "preempted" : "",
                        .cause = preempted ? GANG_CAUSE_PREEMPTED : GANG_CAUSE_OTHER});
}

bool rig_tick(struct rig *rig)
{
    int64_t deadline = gang_core_deadline(rig->core);
    if (deadline) {
        rig->now = GANG_MAX(rig->now, deadline);
        rig_handle(rig, (struct gang_event){.kind = GANG_EVENT_TICK});
    }
    return deadline != 0;
}

static struct rig_order *take(struct rig *rig, unsigned kind, enum gang_message_type type, int slot)
{
    for (size_t i = 0; i < rig->order_count; i++) {
        struct rig_order *order = &rig->orders[i];
        if (!order->is_taken && order->action.kind == kind && order->message.type == type &&
            order->action.slot == slot) {
            order->is_taken = true;
            return order;
        }
    }
    return NULL;
}

const struct gang_message *rig_take(struct rig *rig, enum gang_message_type type, int slot)
{
    const struct rig_order *order = take(rig, GANG_ACTION_SEND, type, slot);
    return order ? &order->message : NULL;
}

bool rig_took(struct rig *rig, unsigned kind, int slot)
{
    return take(rig, kind, GANG_NO_MESSAGE, slot) != NULL;
}

const json_t *rig_last(const struct rig *rig, const char *kind)
{
    for (size_t i = json_array_size(rig->journal); i-- > 0;)
        if (gang_text_is(gang_json_text(json_array_get(rig->journal, i), "event"), kind))
            return json_array_get(rig->journal, i);
    return NULL;
}

void rig_finish_task(struct rig *rig, int slot, int code, bool stopped)
{
    rig_exited(rig, slot, code, stopped);
    rig_drained(rig, slot);
}

const json_t *rig_run_down(struct rig *rig)
{
    while (rig_tick(rig)) {
    }
    assert_true(rig->finished);
    return rig_last(rig, "end");
}
