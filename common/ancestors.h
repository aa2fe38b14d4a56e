/* The processes above this one, and their command lines, from /proc. Nothing here allocates. */
#ifndef HT_ANCESTORS_H
#define HT_ANCESTORS_H

#include "common/task.h"

struct ht_ancestor {
    int pid, depth; /* depth 0 is the calling process */
    struct ht_task task;
};

/* Starts at the calling process. Returns false if /proc does not show it. */
bool ht_ancestor_first(struct ht_ancestor *ancestor);

/* Moves on to the parent. Returns false if there is none, or it is too far up to be a launcher. */
bool ht_ancestor_next(struct ht_ancestor *ancestor);

/* The start of a command line. */
struct ht_words {
    char data[1024];
    ssize_t length;
};

void ht_words_read(struct ht_words *words, int pid);

/* Returns the word after the first that equals `word`; "" if that is the last; NULL if there is none. */
const char *ht_word_after(const struct ht_words *words, const char *word);

#endif
