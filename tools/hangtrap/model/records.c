#include "tools/hangtrap/model/records.h"

#include "common/logformat.h"
#include "tools/hangtrap/base/strings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#define CHUNK ((size_t)64 << 10)
#define LISTED_PER_FILE 5
#define RECORD_START "{\"v\":" /* cannot occur inside a string, where the quotes would be escaped */
#define BOM "\xef\xbb\xbf"

struct file {
    struct ht_reader *reader;
    const char *name;
    size_t line, skipped;
    bool overlong; /* the current line was given up */
    bool after_cr;
};

int ht_open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    if (S_ISREG(status.st_mode))
        return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    errno = S_ISDIR(status.st_mode) ? EISDIR : ENOTSUP;
    return -1;
}

/* Opens the file, because NFS answers a bare stat from its cache. */
double ht_written_at(const char *path)
{
    int descriptor = ht_open_regular(path);
    struct stat status;
    bool known = descriptor >= 0 && fstat(descriptor, &status) == 0;
    if (descriptor >= 0)
        close(descriptor);
    return known ? (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9 : 0;
}

double ht_file_time_now(const char *path)
{
    static double now;
    const char *slash = strrchr(path, '/');
    char *probe;

    if (now == 0 && asprintf(&probe, "%.*s.clock.XXXXXX", slash ? (int)(slash + 1 - path) : 0, path) >= 0) {
        int descriptor = mkostemp(probe, O_CLOEXEC);
        if (descriptor >= 0) {
            close(descriptor);
            now = ht_written_at(probe);
            unlink(probe);
        }
        free(probe);
    }
    if (now == 0)
        now = (double)time(NULL);
    return now;
}

static void skip_line(struct file *file, const char *why)
{
    if (file->skipped++ < LISTED_PER_FILE)
        HT_PUSH(file->reader->skipped, ht_sprintf("%s:%zu: %s", file->name, file->line, why));
}

static bool is_done(const struct ht_reader *reader)
{
    return reader->first_only && reader->records;
}

static const char *take(struct ht_reader *reader, const struct ht_value *record)
{
    int64_t format = ht_int(record, "v", 0);
    if (format > HT_LOG_FORMAT) {
        reader->newer_format = format;
        return "in a newer format";
    }
    const char *why = format < 1 || !ht_get(record, "type") ? "not a hangtrap record"
                                                            : reader->take(record, reader->context);
    reader->records += !why;
    return why;
}

/* A write that was cut short leaves its stump in front of the next record. */
static void take_pieces(struct file *file, const char *text, const char *end)
{
    while (text < end) {
        const char *next = memmem(text + 1, (size_t)(end - text - 1), RECORD_START, strlen(RECORD_START));
        const char *why = NULL;
        next = next ? next : end;
        const struct ht_value *record = ht_parse_briefly(text, (size_t)(next - text), &why);
        why = record ? take(file->reader, record) : why;
        if (why)
            skip_line(file, why);
        text = next;
    }
}

static void take_line(struct file *file, const char *text, const char *end)
{
    if (end - text >= 3 && memcmp(text, BOM, 3) == 0)
        text += 3;
    while (text < end && (*text == ' ' || *text == '\t'))
        text++;
    if (text == end || file->overlong)
        return;
    if ((size_t)(end - text) > HT_LINE_LIMIT) {
        skip_line(file, "longer than 1 MiB");
        return;
    }
    const char *why = NULL;
    const struct ht_value *record = ht_parse_briefly(text, (size_t)(end - text), &why);
    if (!record && memmem(text + 1, (size_t)(end - text - 1), RECORD_START, strlen(RECORD_START)))
        take_pieces(file, text, end);
    else if (!record || (why = take(file->reader, record)))
        skip_line(file, why);
}

/* Takes the whole lines in a terminated buffer, and returns the rest. NULs, which a crashed file system
 * leaves in place of lost data, end a record too. The first `searched` bytes are known to hold no line end.
 */
static const char *take_lines(struct file *file, const char *text, const char *end, size_t searched)
{
    while (!is_done(file->reader)) {
        const char *stop = text + searched + strcspn(text + searched, "\r\n");
        if (stop == end)
            break;
        take_line(file, text, stop);
        file->line += *stop == '\r' || (*stop == '\n' && !(file->after_cr && stop == text));
        file->after_cr = *stop == '\r';
        file->overlong = false;
        text = stop + 1;
        searched = 0;
    }
    return text;
}

/* Returns NULL, or why the rest of the file cannot be read. */
static const char *read_lines(struct file *file, gzFile stream, char *buffer)
{
    size_t held = 0;
    int got;
    while (!is_done(file->reader) && (got = gzread(stream, buffer + held, CHUNK)) > 0) {
        char *end = buffer + held + got;
        *end = '\0';
        if (gztell(stream) == got &&
            (ht_starts_with(buffer, "\xff\xfe") || ht_starts_with(buffer, "\xfe\xff")))
            return "in UTF-16; convert it with iconv -f utf-16 -t utf-8";
        const char *rest = take_lines(file, buffer, end, held);
        held = (size_t)(end - rest);
        if (held > HT_LINE_LIMIT) {
            take_line(file, rest, end);
            file->overlong = true;
            held = 0;
        }
        memmove(buffer, rest, held);
    }
    if (is_done(file->reader))
        return NULL;
    take_line(file, buffer, buffer + held);
    gzerror(stream, &got);
    if (got == Z_ERRNO)
        return strerror(errno);
    return got == Z_OK ? NULL : "the compressed data is damaged or cut short";
}

void ht_read_records(struct ht_reader *reader, const char *path)
{
    struct file file = {.reader = reader, .name = ht_base_name(path), .line = 1};
    char *buffer = malloc(HT_LINE_LIMIT + CHUNK + 1);
    int descriptor = buffer ? ht_open_regular(path) : -1;
    gzFile stream = descriptor < 0 ? NULL : gzdopen(descriptor, "r");
    const char *why = stream ? read_lines(&file, stream, buffer) : strerror(errno);

    if (file.skipped > LISTED_PER_FILE)
        HT_PUSH(reader->skipped,
                ht_sprintf("%s: %s", file.name, ht_plural(file.skipped - LISTED_PER_FILE, "more line")));
    if (why)
        HT_PUSH(reader->skipped, ht_sprintf("%s: %s", file.name, why));
    if (stream)
        gzclose(stream);
    else if (descriptor >= 0)
        close(descriptor);
    free(buffer);
}
