/* Whether a table's first row is its header, by how it compares with the rows below it. */
#pragma once

#include "data/csv/column_stats.h"

/* From a sure row of data to a sure header. The user is told of the two that are in doubt. */
enum gang_header_verdict {
    GANG_IS_DATA,
    GANG_IS_LIKELY_DATA,
    GANG_IS_LIKELY_HEADER,
    GANG_IS_HEADER_BY_CUSTOM, /* it is text above text, and nothing speaks against it */
    GANG_IS_HEADER,
};

struct gang_header_evidence {
    enum gang_header_verdict verdict;
    size_t telling_cell; /* one with text above numbers, or SIZE_MAX */
};

/* The row must have the table's shape. */
struct gang_header_evidence gang_header_weigh(const struct gang_notation *notation,
                                              const struct gang_csv_sample *sample, size_t row);

/* The parts of one table all start with the same header, or with different rows of data. So the
 * same row of another part can settle a verdict that is not sure. */
enum gang_header_verdict gang_header_compare(enum gang_header_verdict verdict,
                                             const struct gang_csv_sample *sample,
                                             const struct gang_csv_sample *other, size_t row);
