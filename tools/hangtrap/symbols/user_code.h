/* Which code is the user's: the program and its own libraries, whether built at home or installed as a
 * package. */
#ifndef HT_USER_CODE_H
#define HT_USER_CODE_H

#include "tools/hangtrap/symbols/trace.h"

/* Says whether a file lies where only the distribution's packages put things. */
bool ht_is_packaged(const char *path);

/* Says whether the job runs a packaged program, whose own libraries then lie among the system's. */
bool ht_runs_packaged_program(const struct ht_job *job);

bool ht_is_user_module(const char *path, bool packaged_program);

/* Says whether a frame in one of the user's modules came from a library's header or static archive. */
bool ht_is_linked_in(const struct ht_frame *frame);

/* Says whether a module is libc, an MPI, CUDA or the like, rather than a library that a program chose. */
bool ht_is_runtime_module(const char *path);

#endif
