#include "coordinator/core/blame.h"

#include "base/memory.h"
#include "base/text.h"
#include "coordinator/core/members.h"
#include "coordinator/core/stacks.h"

enum {
    RECENT_TRACEBACK_MS = 3000
};

void gang_blame_note_traceback(struct gang_core *core, struct gang_seat *seat)
{
    seat->task.raised = core->now;
}

struct gang_seat *gang_blame_find_earlier_traceback(struct gang_core *core,
                                                    const struct gang_seat *failed)
{
    struct gang_seat *first = NULL;
    GANG_EACH_SEAT(core, seat) {
        int64_t raised = seat->task.raised;
        if (seat->state == GANG_SEAT_BUSY && raised &&
            raised < (first ? first : failed)->task.raised &&
            raised > failed->task.raised - RECENT_TRACEBACK_MS)
            first = seat;
    }
    return first;
}

void gang_blame_note_departure(struct gang_core *core, struct gang_seat *seat,
                               const struct gang_message_blame *message)
{
    struct gang_seat *blamed = gang_members_find(core, message->rank);
    seat->task.blame_is_reported = blamed && blamed != seat;
    if (seat->task.blame_is_reported)
        seat->task.blames = blamed;
}

void gang_blame_note_stall(struct gang_core *core, struct gang_seat *seat, const char *text)
{
    seat->task.blame_is_reported = false;
    gang_set_text(&seat->task.stall, text);
    gang_stacks_ask(core, seat, true);
}

/* A rank that leaves the collectives of its own accord has most often run out of batches. */
static char *suggest_uneven_data(const struct gang_seat *gone)
{
    const char *state = gone->task.outcome.state ?: "";
    if (!gone->task.joined || gang_text_is(state, "failed") || gang_text_is(state, "lost"))
        return gang_format("%s", "");
    return gang_format(" (rank %d probably ran out of batches early, from uneven data: give every "
                       "rank the same number of steps)",
                       gone->task.member);
}

char *gang_blame_describe(const struct gang_seat *seat)
{
    if (!seat->agent)
        return gang_format("%s %s", gang_seat_name(seat).text, seat->task.outcome.cause);
    /* A rank that left too early, but did not fail, is still the cause. */
    const struct gang_seat *gone = seat->task.blame_is_reported ? seat->task.blames : NULL;
    if (gone && gone->agent && !gone->task.accused && seat->task.outcome.exit_code > 0) {
        GANG_AUTO_FREE char *advice = suggest_uneven_data(gone);
        return gang_format("%s on %s left while a collective still needed it, so %s on %s %s%s",
                           gang_seat_name(gone).text, gang_seat_host(gone),
                           gang_seat_name(seat).text, gang_seat_host(seat),
                           seat->task.outcome.cause, advice);
    }
    return gang_format("%s on %s %s", gang_seat_name(seat).text, gang_seat_host(seat),
                       seat->task.outcome.cause);
}
