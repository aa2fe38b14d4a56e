/* The subcommands, each one row of the table in main.c, and what they share. */
#ifndef HT_COMMAND_H
#define HT_COMMAND_H

#include "tools/hangtrap/base/error.h"

/* As ht_error, followed by a pointer to a subcommand's --help. */
int ht_usage_error(const char *command, const char *format, ...) HT_PRINTF(2);

/* Reports what getopt_long refused, given its result. The option string must start with ':' or "+:". */
int ht_option_error(int result, char **argv);

/* Each takes the arguments from its own name on, and returns the exit status. main answers --help. */
int ht_run_main(int argc, char **argv);
int ht_doctor_main(int argc, char **argv);
int ht_config_main(int argc, char **argv);
int ht_report_main(int argc, char **argv);
int ht_status_main(int argc, char **argv);
int ht_dump_main(int argc, char **argv);

#endif
