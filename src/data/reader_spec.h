/* A dataset and a pass as one JSON text, in which the Python package, a TensorFlow graph and the
 * ranks of `gangline count` are given them. It is internal, and may change.
 *
 * Its keys are the fields of gang_data_options, gang_purpose and gang_pass, and enums are their
 * numbers. One that has been opened before also has the keys of gang_reader_spec_findings. The same
 * columns must then be found again, and the files are not read through for their types. A table
 * that PyArrow decodes has the pass and "stream": the fields of gang_table_names, and "columns". */
#pragma once

#include <gangline/data.h>

GANG_API struct gang_dataset *gang_reader_spec_open(const char *spec, struct gang_error *error);
GANG_API int gang_reader_spec_pass(const char *spec, struct gang_pass *pass,
                                   struct gang_error *error);

/* What opening the dataset found, as a JSON object to add to its reader spec. It also has
 * "row_size", about what a row takes in a batch. Free it with gang_reader_spec_free. */
GANG_API char *gang_reader_spec_findings(const struct gang_dataset *dataset,
                                         struct gang_error *error);
GANG_API void gang_reader_spec_free(char *text);

/* For the Python package, which holds the interpreter's lock: sets each of `objects` to what
 * `make`, such as PyBytes_FromStringAndSize, returns for a string. Returns -1 if that fails. */
GANG_API int gang_values_to_objects(const struct gang_values *values, void **objects,
                                    void *(*make)(const char *data, ptrdiff_t size));
