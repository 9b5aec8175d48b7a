#include "cli/data/progress_bar.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"

#include <stdio.h>

enum {
    QUIET_MS = 500,
    INTERVAL_MS = 100,
    LINE_WIDTH = 76,
};

struct gang_progress_bar gang_progress_bar_start(bool is_shown)
{
    return (struct gang_progress_bar){gang_now_ms(), .is_shown = is_shown};
}

void gang_progress_bar_draw(struct gang_progress_bar *bar, uint64_t done, uint64_t total)
{
    static const char full[] = "########################", empty[] = "........................";
    int64_t now = gang_now_ms();
    if (!bar->is_shown || !done || now - bar->started < QUIET_MS || now - bar->drawn < INTERVAL_MS)
        return;
    bar->drawn = now;
    double part = GANG_MIN((double)done / (double)total, 1);
    double seconds = (double)(now - bar->started) / 1000;
    int filled = (int)(part * (sizeof full - 1));
    char line[LINE_WIDTH + 1];
    snprintf(line, sizeof line, "[%.*s%s] %.0f%% of %s, %s/s; about %s left", filled, full,
             empty + filled, 100 * part, gang_size_label((int64_t)total).text,
             gang_size_label((int64_t)((double)done / seconds)).text,
             gang_duration_label(1000 * (int64_t)(seconds / part - seconds + 1)).text);
    fprintf(stderr, "\r%-*s", LINE_WIDTH, line);
}

void gang_progress_bar_erase(struct gang_progress_bar *bar)
{
    if (bar->drawn)
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    bar->drawn = 0;
}
