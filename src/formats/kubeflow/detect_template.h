/* Recognises a manifest that is still a template for Helm or envsubst, to say so in plain words. */
#pragma once

#include "spec/field.h"

/* Fails if `text` has a placeholder of Helm's. If it is a name, which could not hold a script, it
 * also fails on {{...}}, ${...}, $(...), <...> and $NAME. */
int gang_unfilled_check(const char *text, bool is_name, struct gang_error *error);

/* `text` is a file that does not parse as YAML. If a placeholder is the cause, this replaces the
 * cursor's error. */
void gang_unfilled_explain_syntax(const struct gang_cursor *cursor, const char *text);
