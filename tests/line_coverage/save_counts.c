/* Saves gcov's counts where a process would lose them. `make coverage` links this into each of
 * Gangline's executables and libraries.
 *
 * gcov itself saves them at exit and before most forms of exec, but not at _exit or execvpe. The
 * linker's --wrap sends those two calls here. */
#include <errno.h>

/* NOLINTBEGIN(*reserved-identifier, *dcl37-c, *dcl51-cpp): gcov and the linker fix these names */
void __gcov_dump(void);
void __gcov_reset(void);
__attribute__((noreturn)) void __real__exit(int status);
__attribute__((noreturn)) void __wrap__exit(int status);
int __real_execvpe(const char *program, char *const *argv, char *const *envp);
int __wrap_execvpe(const char *program, char *const *argv, char *const *envp);

/* measure.py calls this before Python's os._exit. */
__attribute__((visibility("default"))) void gang_save_counts(void);

static void save_counts(void)
{
    int cause = errno;
    __gcov_dump();
    __gcov_reset(); /* or gcov would never save again, if the process goes on */
    errno = cause;
}

void gang_save_counts(void)
{
    save_counts();
}

void __wrap__exit(int status)
{
    save_counts();
    __real__exit(status);
}

int __wrap_execvpe(const char *program, char *const *argv, char *const *envp)
{
    save_counts();
    return __real_execvpe(program, argv, envp);
}
/* NOLINTEND(*reserved-identifier, *dcl37-c, *dcl51-cpp) */
