/* A libcuda for the tests of `hangtrap doctor`. CUINIT is the number that cuInit returns, "hang" or "crash".
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cuInit(unsigned flags)
{
    const char *behaviour = getenv("CUINIT");
    if (!behaviour || flags)
        return 0;
    while (strcmp(behaviour, "hang") == 0)
        pause();
    if (strcmp(behaviour, "crash") == 0)
        abort();
    return atoi(behaviour);
}
