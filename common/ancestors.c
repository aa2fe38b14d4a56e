#include "common/ancestors.h"

#include "common/text.h"

#include <string.h>
#include <unistd.h>

#define MAX_DEPTH 16

bool ht_ancestor_first(struct ht_ancestor *ancestor)
{
    ancestor->pid = getpid();
    ancestor->depth = 0;
    return ht_task_read(ancestor->pid, ancestor->pid, &ancestor->task);
}

bool ht_ancestor_next(struct ht_ancestor *ancestor)
{
    ancestor->pid = ancestor->task.parent;
    return ++ancestor->depth <= MAX_DEPTH && ancestor->pid > 0 &&
           ht_task_read(ancestor->pid, ancestor->pid, &ancestor->task);
}

void ht_words_read(struct ht_words *words, int pid)
{
    char path[48];
    words->length = ht_read_file(HT_FORMAT(path, "/proc/%d/cmdline", pid), words->data, sizeof words->data);
}

const char *ht_word_after(const struct ht_words *words, const char *word)
{
    for (ssize_t at = 0; at < words->length;) {
        ssize_t next = at + (ssize_t)strlen(words->data + at) + 1;
        if (strcmp(words->data + at, word) == 0)
            return next < words->length ? words->data + next : "";
        at = next;
    }
    return NULL;
}
