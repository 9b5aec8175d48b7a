#include "rig.h"

#include "check.h"

#include "agent/environment.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/job_file.h"
#include "spec/sweep.h"

#include <sys/mman.h>

enum {
    FEW = 100
};

void rig_open(struct rig *rig, const char *job_file)
{
    rig_open_sweep(rig, job_file, NULL, 0);
}

void rig_open_sweep(struct rig *rig, const char *job_file, struct gang_sweep *sweep, int trials)
{
    for (int i = 0; i < trials; i++)
        json_array_append_new(sweep->trials, json_pack("{si ss}", "params", i, "key", ""));
    struct gang_error error;
    GANG_AUTO_CLOSE int fd = memfd_create("job", 0);
    assert_int_equal(gang_file_write_all(fd, job_file, strlen(job_file)), 0);
    *rig =
        (struct rig){gang_job_create(), .now = 1, .journal = json_array(), .orders = json_array()};
    rig->job->sweep = sweep;
    if (gang_job_read_call(rig->job, "test", fd, &error) < 0 ||
        gang_job_resolve(rig->job, &error) < 0)
        fail_msg("%s", error.text);
    rig->core = gang_core_create(rig->job, "run");
    rig_handle(rig, (struct gang_event){.kind = GANG_EVENT_BEGIN});
}

void rig_close(struct rig *rig)
{
    gang_core_destroy(rig->core);
    gang_job_destroy(rig->job);
    json_decref(rig->journal);
    json_decref(rig->orders);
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
            const char *type = action.kind == GANG_ACTION_START_SLOT ? "start slot" : "stop slot";
            json_t *order = action.kind == GANG_ACTION_SEND ? json_copy(action.body)
                                                            : json_pack("{ss}", "type", type);
            assert_non_null(order);
            if (rig->job->roles[0].replicas < FEW) /* as an agent would; it is quadratic */
                gang_environment_join(json_object_get(order, "env"));
            json_object_set_new(order, "slot", json_integer(action.slot));
            json_array_append_new(rig->orders, order);
            json_decref(action.body);
        }
    }
}

void rig_say(struct rig *rig, int slot, json_t *message)
{
    rig_handle(rig, (struct gang_event){GANG_EVENT_MESSAGE, .slot = slot, .message = message});
    json_decref(message);
}

void rig_hello(struct rig *rig, int slot, const char *host)
{
    rig_say(rig, slot,
            json_pack("{ss ss ss ss s[[ii]] s[] s[{ss ss} {ss ss}] s[ii]}", "type", "hello", "host",
                      host, "network", host, "kernel", host, "cpus", 0, 1, "gpus", "addresses",
                      "address", "bridge", "interface", "docker0", "address", host, "interface",
                      "eth0", "ports", 10000 + slot, 20000 + slot));
}

void rig_exited(struct rig *rig, int slot, int code, bool stopped)
{
    rig_say(rig, slot,
            json_pack("{ss si so sb}", "type", "exited", "exit_code", code, "cause",
                      json_sprintf("exited with code %d", code), "stopped", stopped));
}

void rig_drained(struct rig *rig, int slot)
{
    rig_say(rig, slot, json_pack("{ss}", "type", "drained"));
}

void rig_end_slot(struct rig *rig, int slot, bool preempted)
{
    rig_handle(rig,
               (struct gang_event){GANG_EVENT_SLOT_ENDED, .slot = slot,
                                   .reason = preempted ? "preempted" : "", .preempted = preempted});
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

json_t *rig_take(struct rig *rig, const char *type, int slot)
{
    for (size_t i = 0; i < json_array_size(rig->orders); i++) {
        json_t *order = json_array_get(rig->orders, i);
        if (gang_json_is(order, type) && gang_json_int_or(order, "slot", -1) == slot) {
            json_incref(order);
            json_array_remove(rig->orders, i);
            return order;
        }
    }
    return NULL;
}

const json_t *rig_last(const struct rig *rig, const char *kind)
{
    for (size_t i = json_array_size(rig->journal); i-- > 0;)
        if (gang_text_is(gang_json_text(json_array_get(rig->journal, i), "event"), kind))
            return json_array_get(rig->journal, i);
    return NULL;
}

bool rig_took(struct rig *rig, const char *type, int slot)
{
    json_auto_t *order = rig_take(rig, type, slot);
    return order != NULL;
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
