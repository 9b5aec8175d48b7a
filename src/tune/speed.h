/* How fast a trial of `gangline tune` goes, from its events. */
#pragma once

#include "base/units.h"
#include "journal/replay.h"

/* From the most telling down. */
enum gang_yardstick {
    GANG_BY_METRIC, /* a rate that the script logs */
    GANG_BY_STEPS,  /* which python/hook/gangline_step_counter.py counts */
    GANG_BY_FINISHING,
    GANG_BY_ANY, /* the most telling that there is */
};

/* Zero it, and set the first three. */
struct gang_speed {
    enum gang_yardstick yardstick; /* the first sign of one settles GANG_BY_ANY */
    struct gang_label metric;      /* empty for any whose name says that it is a rate */
    double seconds;                /* to measure for */

    json_t *tasks; /* what each has shown so far, by name */
    double began, ended, first_sign;
    bool has_communicated;
};

/* Returns true once enough has been seen, or it is clear that nothing will be. */
bool gang_speed_watch(void *speed, const struct gang_run *run, const json_t *event);

/* The whole job's, in the yardstick's unit; 0 if it has shown none. It frees `tasks`. */
double gang_speed_conclude(struct gang_speed *speed, bool has_finished);

const char *gang_speed_unit(const struct gang_speed *speed);
