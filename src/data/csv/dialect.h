/* Finding out how a table is cut into cells. */
#pragma once

#include "data/csv/sample.h"

/* Passes the lines that are to be skipped, and the "sep=;" that Excel may put first, whose
 * character goes to *named. Returns SIZE_MAX if the prefix ends first. */
size_t gang_dialect_skip(struct gang_prefix prefix, size_t lines, char *named);

/* Fills in the separator, if it is empty, and the number of cells. If `may_find_escape`, it gives
 * the dialect Spark's escape character where that makes more rows sound. If another separator could
 * as well be the right one, that is left in `rival`. */
int gang_dialect_find(struct gang_dataset *dataset, bool may_find_escape, struct gang_prefix prefix,
                      size_t start, char *rival, struct gang_error *error);

/* Notes what the quotes mean for guessing where rows start. */
void gang_dialect_study_quotes(struct gang_dataset *dataset, const struct gang_csv_sample *sample);
