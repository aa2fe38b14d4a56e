#include "tools/hangtrap/symbols/excerpt.h"

#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/symbols/source.h"
#include "tools/hangtrap/symbols/user_code.h"

#define USER_FRAMES 3
#define LIBRARY_FRAMES 3
#define FRAMES_WITHOUT_USER 6
#define NAME_WIDTH 56
#define SOURCE_WIDTH 72

/* Of the frames inside the user's, the lowest score is shown first. */
enum { OUTERMOST_CALL, CALLED_BY_USER, INNER_CALL, IN_CHOSEN_LIBRARY, SILENT };

static int score_of(const struct ht_frame *frame, const struct ht_frame *user)
{
    for (const struct ht_frame *outer = frame + 1; frame->watched && outer < user; outer++)
        if (outer->watched)
            return INNER_CALL;
    if (frame->watched)
        return OUTERMOST_CALL;
    if (!frame->function || frame->inferred)
        return SILENT;
    if (frame + 1 == user)
        return CALLED_BY_USER;
    return frame->module && !ht_is_runtime_module(frame->module) ? IN_CHOSEN_LIBRARY : SILENT;
}

static void choose_library_frames(const struct ht_trace *trace, const struct ht_frame *user, bool *shown)
{
    size_t count = 1;

    shown[0] = true;
    for (int score = OUTERMOST_CALL; score < SILENT; score++)
        for (size_t i = 1; &trace->items[i] < user && count < LIBRARY_FRAMES; i++)
            if (score_of(&trace->items[i], user) == score) {
                shown[i] = true;
                count++;
            }
}

static bool *choose_frames(const struct ht_trace *trace, const struct ht_frame *user)
{
    bool *shown = HT_NEW(bool, trace->count);
    size_t count = 0;

    if (!user) {
        for (size_t i = 0; i < trace->count && count < FRAMES_WITHOUT_USER; i++)
            count += shown[i] = i == 0 || (trace->items[i].function && !trace->items[i].inferred);
        return shown;
    }
    choose_library_frames(trace, user, shown);
    for (size_t i = (size_t)(user - trace->items); i < trace->count && count < USER_FRAMES; i++) {
        const struct ht_frame *frame = &trace->items[i];
        count += shown[i] = frame->user && (frame->function || frame->file || !user->function);
    }
    return shown;
}

/* What lies outside the user's outermost frame only starts the program or the thread. */
static size_t frames_that_count(const struct ht_trace *trace, const struct ht_frame *user)
{
    size_t count = trace->count;
    while (user && !trace->items[count - 1].user)
        count--;
    return count;
}

static const char *origin_of(const struct ht_frame *frame)
{
    const char *origin = frame->file && (frame->user || frame->python)
                             ? ht_printable(ht_frame_line(frame), false)
                         : frame->function && frame->module ? ht_printable(ht_base_name(frame->module), false)
                                                            : "";
    return frame->inferred ? ht_sprintf("%s (inferred)", origin) : origin;
}

static const char *name_of(const struct ht_frame *frame)
{
    return ht_shorten(ht_printable(ht_frame_name(frame), false), NAME_WIDTH);
}

static const char *line_for(const struct ht_frame *frame, size_t width, const char *source)
{
    const char *name = name_of(frame), *origin = origin_of(frame);
    int padding = *origin ? (int)(width - ht_width(name)) + 3 : 0;

    return ht_sprintf("%s%*s%s%s%s", name, padding, "", origin, source ? "   | " : "",
                      source ? ht_shorten(ht_printable(source, false), SOURCE_WIDTH) : "");
}

struct ht_strings ht_excerpt(const struct ht_job *job, const struct ht_trace *trace)
{
    const struct ht_frame *user = ht_user_frame(trace);
    const bool *shown = choose_frames(trace, user);
    size_t count = frames_that_count(trace, user), width = 0;
    struct ht_strings lines = {0};

    for (size_t i = 0; i < count; i++)
        if (shown[i] && ht_width(name_of(&trace->items[i])) > width)
            width = ht_width(name_of(&trace->items[i]));
    for (size_t i = 0; i < count; i++) {
        const struct ht_frame *frame = &trace->items[i];
        if (shown[i])
            HT_PUSH(lines, line_for(frame, width, frame == user ? ht_source_line(job, frame) : NULL));
        else if (shown[i - 1])
            HT_PUSH(lines, HT_ELLIPSIS);
    }
    if (trace->cut && count && shown[count - 1])
        HT_PUSH(lines, HT_ELLIPSIS);
    return lines;
}
