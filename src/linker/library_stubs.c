/* Jansson's archive, as distributions build it, refers to `stdin` in a way that a shared library
 * may not. Only json_loadf does, which we never call, so the linker is told to use this instead. */
void *__wrap_stdin; /* NOLINT(bugprone-reserved-identifier) */
