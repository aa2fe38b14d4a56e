/* Names the calling thread's place in Python at every launch. This alone reads the interpreter's memory
 * directly: a thread's own frames keep their code alive, and cannot change while it is here. */
#include "shim/base/system.h"
#include "shim/stack/python.h"
#include "shim/stack/python_objects.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

#define SITE_FRAMES 12
#define MAX_SITES 2048 /* which bounds the log */
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

static enum { UNKNOWN, ABSENT, READY } status;
static const struct ht_python_reader *python; /* for its offsets, which no longer change */
static pthread_key_t state_key;               /* under which Python keeps each thread's state */

static struct site {
    uint64_t hash, id;
} sites[2 * MAX_SITES];
static uint32_t site_count;

static __thread bool has_searched;
static __thread uintptr_t checked_state;

static uintptr_t word(uintptr_t address)
{
    uintptr_t value;

    memcpy(&value, (const void *)address, sizeof value);
    return value;
}

static uintptr_t field(uintptr_t object, enum ht_python_field which)
{
    return word(object + python->offsets[which]);
}

/* Only a thread that runs Python can tell which key is Python's. */
static __attribute__((noinline)) void find_key(void)
{
    const struct ht_python_reader *found = NULL;
    uintptr_t state = 0;
    int saved = errno;

    has_searched = ht_python_own_state(&found, &state);
    if (has_searched && !found)
        HT_STORE(status, ABSENT);
    for (pthread_key_t key = 0; state && key < PTHREAD_KEYS_MAX && HT_LOAD(status) == UNKNOWN; key++) {
        if ((uintptr_t)pthread_getspecific(key) == state) {
            python = found;
            state_key = key;
            HT_STORE(status, READY);
        }
    }
    errno = saved;
}

/* A program that ends Python and starts it again may have given the key to someone else. */
static __attribute__((noinline)) bool check_state(uintptr_t state)
{
    int saved = errno;
    pthread_t owner;

    if (ht_peek(state + python->offsets[THREAD_PTHREAD], &owner, sizeof owner) &&
        pthread_equal(owner, pthread_self()))
        checked_state = state;
    errno = saved;
    return checked_state == state;
}

/* Returns 0 once Python finalizes, since it then frees the frames of threads that still run. */
static uintptr_t own_frame(void)
{
    uintptr_t state = (uintptr_t)pthread_getspecific(state_key);

    if (!state || (state != checked_state && !check_state(state)) ||
        field(python->runtime, RUNTIME_FINALIZING))
        return 0;
    uintptr_t frame = field(state, THREAD_FRAME);
    return frame && (python->minor == 11 || python->minor == 12) ? field(frame, CFRAME_FRAME) : frame;
}

/* Generated code often takes the addresses of code that was freed, so some of its contents count too. */
static uint64_t hash_code(uintptr_t code)
{
    uintptr_t file = field(code, CODE_FILE), lines = field(code, CODE_LINES);
    uintptr_t file_end = file + python->offsets[STRING_ASCII_DATA] + word(file + STRING_LENGTH);
    uintptr_t lines_end = lines + BYTES_DATA + word(lines + BYTES_LENGTH);

    return code + 3 * field(code, CODE_NAME) + 5 * file + MIXER * (uint32_t)field(code, CODE_FIRST_LINE) +
           7 * word(file_end - sizeof(uintptr_t)) + 11 * word(lines_end - sizeof(uintptr_t));
}

static uint64_t hash_frames(uintptr_t frame)
{
    uint64_t hash = 0;

    for (int i = 0; frame && i < SITE_FRAMES; i++, frame = field(frame, FRAME_CALLER)) {
        uintptr_t code = field(frame, FRAME_CODE) & ~(uintptr_t)REFERENCE_TAGS;
        if (!code ||
            (python->minor >= 12 && *(const char *)(frame + python->offsets[FRAME_ENTRY]) >= OWNED_BY_C))
            continue;
        uint32_t instruction;
        memcpy(&instruction, (const void *)(frame + python->offsets[FRAME_INSTRUCTION]), sizeof instruction);
        hash = ((hash ^ hash >> 29 ^ hash_code(code)) * MIXER + instruction) * MIXER;
    }
    return hash | 1;
}

static __attribute__((noinline)) uint64_t add_site(struct site *site, uint64_t hash, uintptr_t frame)
{
    int saved = errno;
    uint64_t id = 0;

    if (ht_python_define_own(frame, SITE_FRAMES, &id) && HT_CAS(site->hash, 0, hash)) {
        HT_STORE(site->id, id);
        HT_ADD(site_count, 1);
    }
    errno = saved;
    return id;
}

uint64_t ht_python_site(void)
{
    if (HT_LOAD(status) == UNKNOWN && !has_searched)
        find_key();

    uintptr_t frame = HT_LOAD(status) == READY ? own_frame() : 0;
    if (!frame)
        return 0;

    uint64_t hash = hash_frames(frame), seen;
    size_t index = (hash >> 32) % HT_COUNT(sites);
    for (; (seen = HT_LOAD(sites[index].hash)); index = (index + 1) % HT_COUNT(sites))
        if (seen == hash)
            return HT_LOAD(sites[index].id);
    return HT_LOAD(site_count) < MAX_SITES ? add_site(&sites[index], hash, frame) : 0;
}
