/* The report for scripts. hangtrap(1) lists its keys, which are an interface. */
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/model/totals.h"
#include "tools/hangtrap/model/worlds.h"
#include "tools/hangtrap/render/formats.h"
#include "tools/hangtrap/symbols/groups.h"

#include <inttypes.h>
#include <jansson.h>

#define REPORT_FORMAT 1
#define COUNT_LIMIT 9e18

/* Names from binaries and file names need not be UTF-8. */
static json_t *text(const char *string)
{
    json_t *json = string ? json_string(string) : json_null();
    return json || !string ? json : json_string(ht_printable(string, false));
}

static json_t *count(double number)
{
    return json_integer((json_int_t)(number < COUNT_LIMIT ? number : COUNT_LIMIT));
}

static json_t *texts(const struct ht_strings *strings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < strings->count; i++)
        json_array_append_new(array, text(strings->items[i]));
    return array;
}

static json_t *numbers(const struct ht_ranks *ranks)
{
    json_t *array = json_array();
    for (size_t i = 0; i < ranks->count; i++)
        json_array_append_new(array, json_integer(ranks->items[i]));
    return array;
}

/* As in a group's frames, a nameless one is known by its module and offset. */
static json_t *location_json(const struct ht_frame *frame)
{
    if (!frame)
        return json_null();
    json_t *location = json_pack("{so so so}", "function", text(frame->function), "file", text(frame->file),
                                 "line", frame->line ? json_integer(frame->line) : json_null());
    if (!frame->function) {
        json_object_set_new(location, "module", text(frame->module));
        json_object_set_new(location, "offset", text(ht_sprintf("0x%" PRIx64, frame->offset)));
    }
    return location;
}

static json_t *finding_json(const struct ht_finding *finding)
{
    return json_pack("{ss so ss sb so so so so so}", "id", finding->rule->id, "ranks",
                     numbers(&finding->ranks), "confidence", ht_confidence_name(finding->confidence),
                     "recovered", ht_is_recovered(finding), "summary", text(finding->summary), "evidence",
                     texts(&finding->evidence), "advice", texts(&finding->advice), "location",
                     location_json(ht_location(finding)), "kernels", texts(&finding->kernels));
}

static json_t *group_json(const struct ht_group *group)
{
    json_t *frames = json_array();
    for (size_t i = 0; i < group->trace->count; i++) {
        const struct ht_frame *frame = &group->trace->items[i];
        char offset[24];
        json_array_append_new(frames,
                              json_pack("{so so so so ss? sb sb ss}", "function", text(frame->function),
                                        "file", text(frame->file), "line",
                                        frame->line ? json_integer(frame->line) : json_null(), "module",
                                        text(frame->module), "offset",
                                        frame->offset ? HT_FORMAT(offset, "0x%lx", frame->offset) : NULL,
                                        "inlined", frame->inlined, "inferred", frame->inferred, "language",
                                        frame->python ? "python" : "native"));
    }
    return json_pack("{so sI so so sb}", "ranks", numbers(&group->ranks), "threads",
                     (json_int_t)group->threads, "call", text(*group->call ? group->call : NULL), "frames",
                     frames, "cut", group->trace->cut);
}

static json_t *calls_json(const struct ht_totals *totals)
{
    json_t *calls = json_object();
    for (size_t i = 0; i < totals->calls.count; i++) {
        const struct ht_call_total *call = totals->calls.items[i];
        json_object_set_new(calls, call->name,
                            json_pack("{so so}", "count", count(call->count), "failed", count(call->failed)));
    }
    return calls;
}

static json_t *queues_json(const struct ht_totals *totals)
{
    json_t *queues = json_object();
    for (const struct ht_queue_total *queue = totals->queues;
         queue < totals->queues + HT_COUNT(totals->queues); queue++)
        json_object_set_new(queues, queue->name,
                            json_pack("{so so sf sf so}", "taken", count(queue->taken), "waits",
                                      count(queue->waits), "waited", queue->waited, "longest", queue->longest,
                                      "bypassed", count(queue->bypassed)));
    return queues;
}

/* Says whose ranks an object's are, if the job has several worlds. */
static json_t *in_world(json_t *object, const struct ht_job *world)
{
    if (world->whole)
        json_object_set_new(object, "world", json_integer(world->world));
    return object;
}

static json_t *worlds_json(const struct ht_job *job)
{
    json_t *worlds = json_array();
    for (size_t w = 0; w < job->worlds.count; w++) {
        const struct ht_job *world = job->worlds.items[w];
        json_array_append_new(worlds, json_pack("{si si so}", "world", world->world, "size", world->size,
                                                "program", text(ht_world_program(world))));
    }
    return worlds;
}

/* Writes one value and frees it, so that a large job's report is never in memory whole. */
static void put(FILE *out, const char *before, json_t *value)
{
    fputs(before, out);
    json_dumpf(value, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    json_decref(value);
}

void ht_write_json(FILE *out, const struct ht_report *report)
{
    const struct ht_job *job = report->job;
    const struct ht_findings *findings = &report->diagnosis.findings;
    const struct ht_report *world;
    struct ht_totals totals = ht_add_up(job);
    struct ht_strings notes = ht_report_notes(report),
                      setup = ht_setup_lines(ht_report_world(report, 0)->job);

    put(out, "{\"format\": ", json_integer(REPORT_FORMAT));
    put(out, ", \"job\": ", text(job->name));
    put(out, ", \"size\": ", json_integer(job->size));
    put(out, ", \"hosts\": ", json_integer((json_int_t)job->hosts.count));
    if (report->worlds.count)
        put(out, ",\n \"worlds\": ", worlds_json(job));
    put(out, ",\n \"summary\": ", text(report->headline));
    fputs(",\n \"findings\": [", out);
    for (size_t i = 0; i < findings->count; i++)
        put(out, i ? ",\n  " : "\n  ", in_world(finding_json(findings->items[i]), findings->items[i]->job));
    fputs("],\n \"groups\": [", out);
    for (size_t w = 0, written = 0; (world = ht_report_world(report, w)); w++) {
        struct ht_groups groups = ht_group_threads(world->job, world->episode);
        for (size_t i = 0; i < groups.count; i++)
            put(out, written++ ? ",\n  " : "\n  ", in_world(group_json(groups.items[i]), world->job));
    }
    put(out, "],\n \"calls\": ", calls_json(&totals));
    put(out, ",\n \"queues\": ", queues_json(&totals));
    put(out, ",\n \"notes\": ", texts(&notes));
    put(out, ",\n \"setup\": ", texts(&setup));
    put(out, ",\n \"skipped\": ", texts(&job->skipped));
    fputs("}\n", out);
}
