/* libFuzzer target: reads damaged logs, diagnoses them, and writes the report in every format. Form feeds cut
 * the input into the files of a job. */
#include "tools/hangtrap/model/load.h"
#include "tools/hangtrap/render/formats.h"
#include "tools/hangtrap/symbols/symbols.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DIRECTORY "fuzzed-job"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

static void write_files(const char *data, size_t size)
{
    static const char *const names[] = {DIRECTORY "/a.jsonl", DIRECTORY "/a.state", DIRECTORY "/b.jsonl"};
    mkdir(DIRECTORY, 0700);
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        const char *feed = memchr(data, '\f', size);
        size_t length = feed ? (size_t)(feed - data) : size;
        FILE *file = fopen(names[i], "w");
        if (!file || fwrite(data, 1, length, file) != length || fclose(file) != 0)
            abort();
        data += length + !!feed;
        size -= length + !!feed;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ht_job_files files;
    write_files((const char *)data, size);
    const struct ht_job *job = ht_locate_job(DIRECTORY, &files) ? ht_load_job(&files, NULL) : NULL;
    if (job) {
        struct ht_report report = ht_make_report(job, NULL, size % 2);
        for (size_t i = 0; i < ht_output_count; i++) {
            struct ht_writer writer;
            ht_outputs[i].write(ht_writer_open(&writer), &report);
            if (strpbrk(ht_writer_close(&writer), "\033\r\a\b"))
                abort();
        }
        ht_symbols_close(job);
    }
    ht_pool_release();
    return 0;
}

static size_t splice(char *data, size_t size, size_t limit, char *start, const char *end, const char *text)
{
    size_t length = strlen(text);
    size_t tail = (size_t)(data + size - end);
    if ((size_t)(start - data) + length + tail > limit)
        return size;
    memmove(start + length, end, tail);
    memmove(start, text, length); // NOLINT(bugprone-not-null-terminated-result): it is spliced in
    return (size_t)(start - data) + length + tail;
}

/* Changed bytes mostly give broken JSON, which never gets past the parser. So most changes here keep the
 * syntax: they replace one value, or drop one line. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t limit, unsigned seed)
{
    static const char *const values[] = {
        "0",
        "1",
        "2",
        "3",
        "-1",
        "-2",
        "255",
        "2147483647",
        "9223372036854775807",
        "-9223372036854775808",
        "1e308",
        "0.001",
        "true",
        "false",
        "null",
        "[]",
        "{}",
        "[{}]",
        "\"\"",
        "\"1\"",
        "\"\\u001b[2J\"",
        "\"%s%n\"",
        "\"stall\"",
        "\"recovered\"",
        "\"fault\"",
        "\"signal\"",
        "\"exit\"",
        "\"mpi_abort\"",
        "\"mpi_finalize\"",
        "\"dump\"",
        "\"dead\"",
        "\"stopped\"",
        "\"MPI_Recv\"",
        "\"MPI_Send\"",
        "\"MPI_Waitany\"",
        "\"MPI_Bcast\"",
        "\"DDD\"",
        "\"0-2147483647\"",
        "\"3-0:0\"",
    };
    char *data = (char *)bytes;
    unsigned choice = (unsigned)rand_r(&seed) % 8;
    size_t at = size ? (size_t)rand_r(&seed) % size : 0;
    char *start = choice ? memmem(data + at, size - at, choice == 1 ? "\n{" : "\":", 2) : NULL;
    if (!start)
        return LLVMFuzzerMutate(bytes, size, limit);

    char *end = start += choice == 1 ? 1 : 2;
    const char *stops = choice == 1 ? "\n" : ",}[{";
    while (end < data + size && !strchr(stops, *end))
        end++;
    if (end == start)
        return LLVMFuzzerMutate(bytes, size, limit);
    return splice(data, size, limit, start, end,
                  choice == 1 ? "" : values[(size_t)rand_r(&seed) % HT_COUNT(values)]);
}
