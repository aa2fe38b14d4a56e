/* For java -agentpath: makes a watched call, which starts the watchdog in the JVM's process. */
#include "test/programs/puppet.h"

int Agent_OnLoad(void *machine, char *options, void *reserved);

int Agent_OnLoad(void *machine __attribute__((unused)), char *options __attribute__((unused)),
                 void *reserved __attribute__((unused)))
{
    be_watched();
    return 0;
}
