/* Guards the calls from C into Python, which TensorFlow's threads may still make while the
 * interpreter exits. A thread that asked for the interpreter's lock then would hang or be killed.
 */
#pragma once

#include <gangline/error.h>

/* Fails once Python is exiting. After a success, call gang_python_leave. */
int gang_python_enter(struct gang_error *error);
void gang_python_leave(void);

/* For Python's exit hook: refuses the new calls of other threads, and waits up to ten seconds for
 * those under way. This thread may go on while `is_initialized`, which is Py_IsInitialized. */
GANG_API void gang_python_exit(int (*is_initialized)(void));
