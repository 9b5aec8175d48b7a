/* References to variables, written $(NAME), in the command and the variables of a pod template. */
#pragma once

#include <jansson.h>

enum {
    GANG_LONGEST_WORD = 128 << 10 /* that Linux passes to a program */
};

/* A new string, with each $(NAME) that `variables` has replaced, and $ for $$. Each other name
 * stays as it is, and becomes a key of `unknown` unless that is NULL. It gives up once the text is
 * longer than a word can be. */
json_t *gang_expand_references(const char *text, const json_t *variables, json_t *unknown);
