/* Sets up this process's environment so that what it starts, here and on other hosts, loads the shim. */
#ifndef HT_PRELOAD_H
#define HT_PRELOAD_H

#include "tools/hangtrap/base/pool.h"

/* Returns the absolute path of a file in the directory of libraries that belongs to this command. If there is
 * none, or LD_PRELOAD could not name it, says so and returns NULL. */
const char *ht_find_library(const char *name);

/* Returns a value of LD_PRELOAD, which may be NULL, with the shim added unless a copy is there already. */
const char *ht_preload_with(const char *preload, const char *library);

/* Says whether a command is mpirun, srun or one of their kind. */
bool ht_is_launcher(const char *command);

/* Has launchers pass LD_PRELOAD and the settings to remote ranks. Where `argv` starts a launcher and gives
 * the ranks an LD_PRELOAD of its own, adds the shim to that. */
void ht_forward(char **argv, const char *library);

#endif
