#include "tools/hangtrap/rules/rule.h"

#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/waits/graph.h"

#include <stdarg.h>
#include <string.h>

#define USER_FRAMES 3
#define SHOWN_FRAMES 6
#define NAME_WIDTH 56

#define FORMATTED(format)                                  \
    ({                                                     \
        va_list arguments;                                 \
        va_start(arguments, format);                       \
        const char *text = ht_vsprintf(format, arguments); \
        va_end(arguments);                                 \
        text;                                              \
    })

const struct ht_graph *ht_graph_of(struct ht_case *c)
{
    if (!c->graph)
        c->graph = ht_build_graph(c->job, c->episode);
    return c->graph;
}

struct ht_finding *ht_find(struct ht_case *c, enum ht_confidence confidence, const char *summary, ...)
{
    struct ht_finding *finding = HT_NEW(struct ht_finding, 1);
    *finding = (struct ht_finding){.rule = c->rule, .episode = c->episode, .confidence = confidence};
    finding->summary = FORMATTED(summary);
    HT_PUSH(c->findings, finding);
    return finding;
}

void ht_blame(struct ht_finding *finding, int rank)
{
    ht_ranks_add(&finding->ranks, rank);
}

void ht_evidence(struct ht_finding *finding, const char *format, ...)
{
    HT_PUSH(finding->evidence, FORMATTED(format));
}

void ht_advise(struct ht_finding *finding, const char *format, ...)
{
    HT_PUSH(finding->advice, FORMATTED(format));
}

void ht_remark(struct ht_case *c, const char *format, ...)
{
    HT_PUSH(c->notes, FORMATTED(format));
}

struct ht_finding *ht_found(const struct ht_case *c, const char *id)
{
    for (size_t i = 0; i < c->findings.count; i++)
        if (strcmp(c->findings.items[i]->rule->id, id) == 0)
            return c->findings.items[i];
    return NULL;
}

/* Of library code, only the innermost frame, watched calls and what the user called say anything. */
static bool is_telling(const struct ht_trace *trace, size_t index, size_t users_shown)
{
    const struct ht_frame *frame = &trace->items[index];
    if (frame->user || frame->watched || index == 0)
        return true;
    if (users_shown || frame->inferred || !frame->function)
        return false;
    return !ht_user_frame(trace) || (index + 1 < trace->count && frame[1].user);
}

static const char *source_of(const struct ht_frame *frame)
{
    if (frame->user && frame->file)
        return ht_frame_line(frame);
    return frame->function && frame->module ? ht_base_name(frame->module) : "";
}

void ht_evidence_trace(struct ht_finding *finding, const struct ht_trace *trace)
{
    const struct ht_frame *frames[SHOWN_FRAMES];
    const char *names[SHOWN_FRAMES];
    size_t count = 0;
    size_t users = 0;
    size_t width = 0;

    for (size_t i = 0; i < trace->count && count < SHOWN_FRAMES && users < USER_FRAMES; i++) {
        if (!is_telling(trace, i, users))
            continue;
        frames[count] = &trace->items[i];
        names[count] = ht_shorten(ht_printable(ht_frame_name(frames[count]), false), NAME_WIDTH);
        width = ht_width(names[count]) > width ? ht_width(names[count]) : width;
        users += frames[count++]->user;
    }
    for (size_t i = 0; i < count; i++) {
        const char *rest = ht_sprintf("%s%s", source_of(frames[i]), frames[i]->inferred ? " (inferred)" : "");
        ht_evidence(finding, "    %s%*s%s", names[i], *rest ? (int)(width - ht_width(names[i]) + 3) : 0, "",
                    rest);
    }
}
