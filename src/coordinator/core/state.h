/* The core's state, shared by its files.
 *
 * A seat is a place for one task. The engine fills it with a slot, and the slot's agent runs the
 * task, again and again if the gang restarts. When an agent is lost, the seat gets a new slot. */
#pragma once

#include "base/units.h"
#include "coordinator/core/core.h"

enum {
    GANG_WAITING_NOTE_MS = 10000,
    GANG_TIMEOUT_MS = 20000, /* for an agent or an engine to do as it was told */
};

/* An agent's two ports. The spare one is for what rank 0 may serve. */
enum {
    GANG_TASK_PORT,
    GANG_SPARE_PORT
};

enum gang_phase {
    GANG_ROLL_CALL, /* until every seat has an agent */
    GANG_PROBING,   /* until every host has an address that the others reach */
    GANG_RUNNING,
    GANG_STOPPING,  /* until no task is left; then comes a new attempt, or the end */
    GANG_RELEASING, /* until no slot is left */
    GANG_FINISHED,
};

enum gang_seat_state {
    GANG_SEAT_EMPTY,
    GANG_SEAT_REQUESTED,
    GANG_SEAT_IDLE,     /* it has an agent, and no task */
    GANG_SEAT_BUSY,     /* its task was launched */
    GANG_SEAT_DRAINING, /* the task has exited; its children and its output are being seen to */
    GANG_SEAT_VACATING, /* until the engine says that the slot has ended */
    GANG_SEAT_STATES,
};

/* How a task ended. */
struct gang_outcome {
    const char *state; /* "succeeded", "failed", "stopped" or "lost" */
    int status;        /* what the run exits with, if this is why it fails */
    int exit_code;     /* -1 if there is none */
    char cause[600];   /* follows the task's name and host in a sentence */
    enum gang_cause cause_code;
    bool preempted;    /* and its restart is free */
    bool is_explained; /* by its agent, which knows better than the engine */
    bool hopeless;     /* a restart would fail in the same way */
};

/* What belongs to one launch of a task. */
struct gang_task {
    int attempt;
    struct gang_outcome outcome;
    bool done;           /* the gang no longer waits for it */
    bool again;          /* it is to be restarted alone */
    bool accused;        /* it is, or was, the culprit; so blame cannot go round in a circle */
    bool idle;           /* it has made no progress for timeouts.stall */
    bool quiet, blocked; /* it has been idle, or in one collective, for long enough to look into */

    bool joined;            /* it has been in a communicator */
    bool asked;             /* it has asked to join, though it may have given up since */
    bool dropped;           /* an elastic job goes on without it */
    bool absent;            /* it goes on without it for now, and takes it in when it comes */
    bool quits;             /* its script has said that it ends of its own accord */
    bool is_exit_recorded;  /* by an earlier coordinator */
    bool blame_is_reported; /* by the task itself, and not guessed from tracebacks */

    int generation;           /* of the communicator that it is in, or 0 */
    int member;               /* its rank there, which in an elastic job may be another */
    int64_t raised;           /* when it last began to print a Python traceback, or 0 */
    json_t *joining;          /* its entry for the list of members, until all have asked to join */
    json_t *needs;            /* the absent ranks that its next generation must have, or NULL */
    int64_t round;            /* the last in which its collectives had a long wait */
    struct gang_seat *blames; /* the rank whose going made its collectives fail */
    char *stall;              /* what it waited for in vain */

    /* In a sweep. */
    int64_t started, took; /* `started` is 0 unless it is running */
    int logs;              /* of the metric for halving */
    bool cut_short;        /* it was told to stop: pruned, unless `stall` says why */
    bool is_saving;        /* its processes have gone, so it cannot time out */
    bool unrecorded;       /* some of its output or value was not stored, so it has no result */
    json_t *report;        /* what a function's process said of its outcome */
};

/* A seat's state in a sweep. */
struct gang_sweep_seat {
    int trial;     /* or -1 */
    int position;  /* among the slots on its machine; -1 until it is dealt */
    bool warm;     /* it can run trials */
    bool used;     /* this or an earlier slot of the seat has run one */
    int64_t since; /* when it started its first, or 0 */
};

struct gang_seat {
    const struct gang_role *role;
    enum gang_seat_state state;
    int slot;                         /* its number plus a multiple of the number of seats */
    bool forced;                      /* the engine was told to stop the slot */
    bool is_loss_free;                /* the slot was lost together with a coordinator */
    struct gang_message_hello *agent; /* NULL until its agent has answered roll call */
    int64_t deadline;                 /* for whatever it is doing, or 0 */

    /* Dealt after roll call. */
    int index;
    int rank; /* -1 for a service, as is local_rank */
    int local_rank;
    int host;     /* or -1 */
    json_t *cpus; /* NULL when the task is not pinned */
    int threads;
    bool crowded;  /* it shares CPUs with other tasks, so it must not spin */
    json_t *gpus;  /* NULL when the task sees whatever its agent does */
    json_t *pools; /* which CPUs and GPUs those were dealt from */

    struct gang_task task;
    bool in_sweep;
    struct gang_sweep_seat sweep;
};

struct gang_host {
    struct gang_seat *prober; /* whose agent probes the others, and is probed */
    int ranks;
    int group;          /* its number among the hosts that have ranks */
    json_t *report;     /* the results of its probe, or NULL */
    json_t *candidates; /* the addresses to probe, each {"address", "interface"} */
    json_t *address;    /* the one that was chosen, or NULL */
    json_t *seen_as;    /* as in the message "probed", or NULL */
};

struct gang_lost_leader {
    struct gang_seat *seat;
    char *text; /* NULL if no leader is lost */
    int attempt, status;
};

struct gang_core {
    const struct gang_job *job;
    const char *run_id;
    int64_t now;
    enum gang_phase phase;
    struct gang_queue *queue;       /* NULL for a gang */
    struct gang_adoption *adoption; /* while it takes over from another coordinator; or NULL */

    struct gang_seat *seats; /* role by role */
    int seat_count;
    int counts[GANG_SEAT_STATES];
    struct gang_seat **by_index; /* the same order of roles, each in the order of its indices */
    struct gang_seat **by_rank;
    int size;
    struct gang_host *hosts;
    int host_count;

    int attempt;
    int restarts_used;
    int restarts_promised; /* to tasks that are still draining */
    int free_restarts;     /* after preemptions */
    int free_in_a_row;     /* of those, since the gang last ran for long */
    int64_t running_since; /* in this attempt, or 0 */
    int awaited;
    int ranks_done;
    int ranks_dropped; /* of those */
    int idle_count;
    int probe_round; /* numbers the rounds of the whole run, so a late report is known */
    int probe_tries;
    int reports_missing;
    int joining_count;
    int generation;
    int earlier_generations; /* those of earlier attempts */
    bool recovers;           /* its tasks are under `distribute`; see the "standing" message */
    bool is_rigid;           /* they cannot go on with other ranks */
    bool seats_changed;      /* an absent task's slot has come or gone; see growth.h */
    bool is_growing;         /* newcomers wait for a round of probes */
    bool repeats;            /* the gang is stopping for a restart that has been counted already */
    bool anyone_left, anyone_lost; /* from this generation */
    /* In an elastic job: how member 0 of this generation failed, while no later one has formed. */
    struct gang_lost_leader lost_leader;
    bool engine_broke;
    bool is_in_haste;        /* the run was killed at once, so a slow store is not waited for */
    int64_t stacks_asked[2]; /* when, or 0: on suspicion, and as a stall ended the attempt */
    json_t *agreed;          /* by key, or NULL */
    size_t agreed_bytes;

    bool any_succeeded;              /* of the tasks that are awaited */
    struct gang_seat *first_ignored; /* the first of those to fail under on_failure: ignore */
    struct gang_seat *culprit;       /* the task that failed first in this attempt */
    struct {
        const char *state; /* NULL until the run's end is decided */
        int status;
        char message[1400];
        enum gang_cause cause_code;
        const struct gang_seat *failed_task;
    } verdict;

    /* Each is 0 when not set. */
    int64_t phase_deadline;
    int64_t run_deadline;
    int64_t seat_deadline; /* no later than the first of the seats' own */
    int64_t queued_since;  /* while the cluster holds its slots back, no time-out runs */
    int64_t quorum_time;   /* when roll call ends without the tasks that are still missing */
    int64_t reminder;      /* what this is for depends on the phase */

    struct gang_action *actions;
    size_t action_count, actions_taken;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define GANG_EACH_SEAT(core, seat)                                                                 \
    for (struct gang_seat *seat = (core)->seats; seat < (core)->seats + (core)->seat_count; seat++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These queue an action. Those that take JSON take it over. */
void gang_core_act(struct gang_core *core, struct gang_action action);
void gang_core_record(struct gang_core *core, json_t *event);
/* For an event that only a later coordinator needs. Where none can come, it is dropped. */
void gang_core_record_for_successor(struct gang_core *core, json_t *event);
void gang_core_note(struct gang_core *core, const char *format, ...) GANG_PRINTF(2, 3);
void gang_seat_send(struct gang_core *core, const struct gang_seat *seat, json_t *message);
void gang_seat_record(struct gang_core *core, const struct gang_seat *seat, const char *kind,
                      json_t *fields);

/* Clears the last phase's deadlines. `limit_ms` is the new phase's, or 0 for none. */
void gang_core_enter(struct gang_core *core, enum gang_phase phase, int64_t limit_ms);

/* The seat that has this slot now, or NULL. */
struct gang_seat *gang_seat_of_slot(const struct gang_core *core, int slot);

void gang_seat_move(struct gang_core *core, struct gang_seat *seat, enum gang_seat_state state);

void gang_core_forget_lost_leader(struct gang_core *core);

/* Keeps a copy of `hello`, which may be NULL. */
void gang_seat_set_agent(struct gang_seat *seat, const struct gang_message_hello *hello);
void gang_seat_forget_task(struct gang_seat *seat);

/* Asks the engine for a new slot. */
void gang_seat_request(struct gang_core *core, struct gang_seat *seat);
/* Asks the engine to end the slot by force. */
void gang_seat_vacate(struct gang_core *core, struct gang_seat *seat);
/* The slot has ended. */
void gang_seat_vacated(struct gang_core *core, struct gang_seat *seat);
/* Gives the slot back, unless it has a task. */
void gang_seat_release(struct gang_core *core, struct gang_seat *seat);
void gang_seat_stop_task(struct gang_core *core, const struct gang_seat *seat, bool at_once);

/* How long roll call and probing may take in this attempt, in milliseconds. */
int64_t gang_core_start_limit(const struct gang_core *core);

/* How long an agent may take to stop its task. */
int64_t gang_core_stop_limit(const struct gang_core *core);

/* The time that the seat has for what it is doing now, or 0 for no limit. */
void gang_seat_set_timeout(struct gang_core *core, struct gang_seat *seat, int64_t ms);

/* Whether it has an agent that has not been lost or released. */
bool gang_seat_is_live(const struct gang_seat *seat);
bool gang_seat_is_in_pod(const struct gang_seat *seat);

/* Whether its task sees only GPUs of its own, and so numbers them from 0. */
bool gang_seat_has_own_gpus(const struct gang_seat *seat);

/* The last two give a stand-in for a seat that has no agent or no address yet. */
struct gang_label gang_seat_name(const struct gang_seat *seat);
const char *gang_seat_host(const struct gang_seat *seat);
int gang_seat_port(const struct gang_seat *seat, size_t which);
const char *gang_seat_address(const struct gang_core *core, const struct gang_seat *seat);
