/* What of a process's environment and command line may go into a log. People post reports in public. Nothing
 * here allocates. */
#ifndef HT_PRIVACY_H
#define HT_PRIVACY_H

#include <stdbool.h>
#include <stddef.h>

#define HT_WITHHELD "(withheld)"

enum ht_variable_kind {
    HT_VARIABLE_IGNORED, /* not a library's setting, or a launcher's bookkeeping */
    HT_VARIABLE_SHARED,  /* a setting that ranks usually agree on */
    HT_VARIABLE_OWN,     /* a setting that usually differs from rank to rank */
};

enum ht_variable_kind ht_variable_kind(const char *name);

/* Returns `value`, or HT_WITHHELD if it or its name suggests a secret. */
const char *ht_public_value(const char *name, const char *value);

/* Withholds, in place, what may be secret in one word of a command line. `*secret_follows` starts as false
 * and carries from word to word, as from "--password" to its value. */
void ht_make_argument_public(char *word, size_t size, bool *secret_follows);

#endif
