#include "doctor/patient.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>

static const double crowding = 3; /* times as many threads ready as CPUs */
static const double least_crowd = 4;
static const double tiny_read = 16 << 10;
static const double least_reads_a_second =
    3000; /* of CPU time; with fewer, the time goes elsewhere */

static const double one_thread = 1.4; /* CPUs, with what its helpers take */

struct gang_patient *gang_patient_create(const struct gang_run *run)
{
    struct gang_patient *patient = gang_allocate(1, sizeof *patient);
    *patient = (struct gang_patient){run, .places = json_object(), .agents = json_object()};
    return patient;
}

static void keep(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = json_incref(value);
}

static void forget_attempt(struct gang_vitals *vitals)
{
    json_decref(vitals->agent);
    json_decref(vitals->sample);
    *vitals = (struct gang_vitals){.stack = vitals->stack,
                                   .has_communicated = vitals->has_communicated,
                                   .memory_death = vitals->memory_death};
}

void gang_patient_destroy(struct gang_patient *patient)
{
    if (!patient)
        return;
    for (size_t i = 0; i < patient->count; i++) {
        forget_attempt(&patient->tasks[i]);
        json_decref(patient->tasks[i].stack);
        json_decref(patient->tasks[i].memory_death);
    }
    free(patient->tasks);
    json_decref(patient->places);
    json_decref(patient->agents);
    json_decref(patient->coordinator);
    json_decref(patient->stall);
    json_decref(patient->memory_news);
    free(patient);
}

struct gang_vitals *gang_patient_find(const struct gang_patient *patient, const char *name)
{
    int place = gang_json_int_or(patient->places, name, -1);
    return place < 0 ? NULL : &patient->tasks[place];
}

int gang_vitals_cpus(const struct gang_vitals *vitals)
{
    return GANG_MAX(gang_json_int_or(vitals->task, "threads", 1), 1);
}

double gang_vitals_mean_cpus(const struct gang_vitals *vitals)
{
    double seconds = vitals->ended - vitals->began;
    return seconds > 0 ? gang_json_number(vitals->task, "cpu_seconds") / seconds : 0;
}

bool gang_vitals_is_ranked(const struct gang_vitals *vitals)
{
    return gang_json_int_or(vitals->task, "rank", -1) >= 0;
}

static struct gang_label slot_of(const json_t *event)
{
    struct gang_label slot;
    snprintf(slot.text, sizeof slot.text, "%d", gang_json_int_or(event, "slot", -1));
    return slot;
}

static void note_launch(struct gang_patient *patient, const json_t *event)
{
    const json_t *task = json_object_get(patient->run->tasks, gang_json_text(event, "task"));
    const char *name = gang_json_text(task, "task");
    if (!*name) /* a warm parent */
        return;
    struct gang_vitals *vitals = gang_patient_find(patient, name);
    if (!vitals) {
        patient->tasks = gang_grow(patient->tasks, patient->count, sizeof *patient->tasks);
        json_object_set_new(patient->places, name, json_integer((json_int_t)patient->count));
        vitals = &patient->tasks[patient->count++];
    }
    forget_attempt(vitals);
    json_t *roles = json_object_get(patient->run->job, "roles");
    vitals->name = name;
    vitals->task = task;
    vitals->role = json_object_get(roles, gang_json_text(task, "role"))
                       ?: json_object_iter_value(json_object_iter(roles)); /* a trial's */
    vitals->agent = json_incref(json_object_get(patient->agents, slot_of(event).text));
    vitals->began = vitals->ended = patient->now;
    if (!gang_json_flag(vitals->role, "memory_is_request"))
        vitals->memory_limit = gang_json_integer(vitals->role, "memory_bytes");
    patient->began = patient->began > 0 ? patient->began : patient->now;
}

static void add_to(struct gang_stretch *stretch, const json_t *sample)
{
    double seconds = gang_json_number(sample, "seconds");
    stretch->seconds += seconds;
    stretch->used += seconds * gang_json_number(sample, "cpus");
    stretch->queued += seconds * gang_json_number(sample, "queued");
    stretch->waiting += seconds * gang_json_number(sample, "waiting");
    stretch->moving += seconds * gang_json_number(sample, "moving");
    stretch->input += seconds * gang_json_number(sample, "input");
    stretch->throttled += seconds * gang_json_number(sample, "throttled");
    stretch->reads += gang_json_number(sample, "reads");
    stretch->read_bytes += gang_json_number(sample, "read_bytes");
}

static void note_gpus(struct gang_vitals *vitals, const json_t *sample)
{
    double seconds = gang_json_number(sample, "seconds");
    size_t i;
    const json_t *gpu, *gpus = json_object_get(sample, "gpus");
    json_array_foreach(gpus, i, gpu) {
        vitals->peak_gpu_memory =
            GANG_MAX(vitals->peak_gpu_memory, gang_json_integer(gpu, "memory_bytes"));
        if (!json_is_number(json_object_get(gpu, "utilization")))
            continue;
        double share = seconds / (double)json_array_size(gpus);
        vitals->gpu_seconds += share;
        vitals->gpu_use += share * gang_json_number(gpu, "utilization");
    }
}

static void note_sample(struct gang_vitals *vitals, json_t *sample)
{
    double used = gang_json_number(sample, "cpus"), reads = gang_json_number(sample, "reads");
    double ready = used + gang_json_number(sample, "queued");
    add_to(&vitals->all, sample);
    if (gang_json_number(sample, "operations") > vitals->operations ||
        json_object_get(sample, "waiting") || json_object_get(sample, "input"))
        add_to(&vitals->stepping, sample);
    if (ready >= least_crowd && ready >= crowding * GANG_MAX(used, gang_vitals_cpus(vitals)))
        add_to(&vitals->crowded, sample);
    if (used <= one_thread &&
        reads >= least_reads_a_second * used * gang_json_number(sample, "seconds") &&
        gang_json_number(sample, "read_bytes") <= reads * tiny_read)
        add_to(&vitals->serial, sample);
    note_gpus(vitals, sample);
    vitals->most_threads = GANG_MAX(vitals->most_threads, gang_json_int_or(sample, "threads", 0));
    vitals->memory_limit = gang_json_integer(sample, "memory_limit") ?: vitals->memory_limit;
    vitals->peak_held = GANG_MAX(vitals->peak_held, gang_json_integer(sample, "held_bytes"));
    keep(&vitals->sample, sample);
}

/* In the words of our agent, and of YARN, Spark and Kubernetes. */
static bool blames_memory(const char *text)
{
    return strstr(text, "out of memory") || strstr(text, "virtual memory") ||
           strstr(text, "memory limits") || strstr(text, "OOMKilled");
}

static void note_exit(struct gang_patient *patient, struct gang_vitals *vitals, json_t *event)
{
    const char *cause = gang_json_text(event, "cause");
    if (blames_memory(cause))
        keep(&vitals->memory_death, event);
    if (gang_text_starts(cause, "stalled"))
        keep(&patient->stall, event);
    else
        vitals->has_left = !gang_text_is(gang_json_text(event, "state"), "stopped") ||
                           json_object_get(vitals->task, "params");
    if (vitals->has_left && !json_object_get(vitals->sample, "blocked_seconds"))
        keep(&vitals->sample, NULL); /* a sweep has many */
}

void gang_patient_note(struct gang_patient *patient, json_t *event)
{
    const char *kind = gang_json_text(event, "event");
    patient->now = GANG_MAX(patient->now, gang_json_number(event, "time"));
    if (gang_text_is(kind, "agent"))
        json_object_set(patient->agents, slot_of(event).text, event);
    else if (gang_text_is(kind, "coordinator"))
        keep(&patient->coordinator, event);
    else if (gang_text_is(kind, "launch"))
        note_launch(patient, event);
    else if (blames_memory(
                 gang_json_text(event, gang_text_is(kind, "restart") ? "text" : "message")))
        keep(&patient->memory_news, event);

    struct gang_vitals *vitals = gang_patient_find(patient, gang_json_text(event, "task"));
    if (!vitals)
        return;
    if (gang_text_is(kind, "sample"))
        note_sample(vitals, event);
    else if (gang_text_is(kind, "stack") && strstr(gang_json_text(event, "text"), "File "))
        keep(&vitals->stack, event);
    else if (gang_text_is(kind, "exit"))
        note_exit(patient, vitals, event);
    vitals->ended = patient->now;
    vitals->operations = GANG_MAX(vitals->operations, gang_json_number(event, "operations"));
    vitals->peak_memory =
        GANG_MAX(vitals->peak_memory, gang_json_integer(event, "peak_memory_bytes"));
    vitals->has_communicated |= vitals->operations > 0 || gang_json_flag(event, "was_called");
}

struct gang_patient *gang_patient_admit(struct gang_run *run)
{
    struct gang_patient *patient = gang_patient_create(run);
    for (json_t *event; (event = gang_run_next(run)); json_decref(event))
        gang_patient_note(patient, event);
    return patient;
}
