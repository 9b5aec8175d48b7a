/* A command line that has been parsed against tables of options. cli/command.c does the parsing. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct gang_option {
    const char *name;  /* "--restarts" */
    const char *alias; /* another spelling, such as "-n"; or NULL */
    const char *value; /* what the help calls its value; NULL if it takes none */
    const char *help;  /* NULL for one that is internal, and may change */
    const char *key;   /* the job's key that it sets, or NULL */
    bool takes_many;   /* values in a row, as Hadoop's own programs allow */
};

struct gang_given {
    const struct gang_option *option;
    const char *spelling;
    const char *value;
};

struct gang_arguments {
    struct gang_given *given; /* in the order typed */
    int given_count;
    char **operands;
    int operand_count;
    char **command; /* the words after "--", or NULL */
    int command_count;
};

bool gang_option_is_in(const struct gang_option *option, const struct gang_option *table);

/* The last value given for an option ("" if it takes none), or NULL. */
const char *gang_option_value(const struct gang_arguments *arguments, const char *name);

/* Reads an option's value as a number from 0 up. If it was not given, *number is -1. */
int gang_option_number(const struct gang_arguments *arguments, const char *name, int *number,
                       struct gang_error *error);
