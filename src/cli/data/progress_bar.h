/* A progress bar for work on bytes, which shows only if that takes a while. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct gang_progress_bar {
    int64_t started, drawn;
    bool is_shown; /* on standard error */
};

struct gang_progress_bar gang_progress_bar_start(bool is_shown);
void gang_progress_bar_draw(struct gang_progress_bar *bar, uint64_t done, uint64_t total);
void gang_progress_bar_erase(struct gang_progress_bar *bar);
