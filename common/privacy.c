#include "common/privacy.h"

#include "common/text.h"

#include <string.h>

/* The first prefix that matches decides. */
static const struct {
    char prefix[36];
    unsigned char kind;
} variables[] = {
    {"CUDA_VISIBLE_DEVICES", HT_VARIABLE_OWN},
    {"I_MPI_HYDRA_UUID", HT_VARIABLE_IGNORED},
    {"I_MPI_INFO_", HT_VARIABLE_IGNORED},
    {"I_MPI_PIN_INFO", HT_VARIABLE_IGNORED},
    {"I_MPI_PIN_MAPPING", HT_VARIABLE_IGNORED},
    {"MPIR_CVAR_CH3_INTERFACE_HOSTNAME", HT_VARIABLE_IGNORED},
    {"MV2_COMM_WORLD_", HT_VARIABLE_IGNORED},
    {"MV2_NODE_ID", HT_VARIABLE_IGNORED},
    {"MVP_COMM_WORLD_", HT_VARIABLE_IGNORED},
    {"MVP_NODE_ID", HT_VARIABLE_IGNORED},
    {"OMPI_MCA_ess", HT_VARIABLE_IGNORED},
    {"OMPI_MCA_initial_wdir", HT_VARIABLE_IGNORED},
    {"OMPI_MCA_orte_", HT_VARIABLE_IGNORED}, /* one of these is the job's network key */
    {"OMPI_MCA_pmix", HT_VARIABLE_IGNORED},
    {"OMPI_MCA_shmem_RUNTIME", HT_VARIABLE_IGNORED},
    {"CUDA_", HT_VARIABLE_SHARED},
    {"FI_", HT_VARIABLE_SHARED},
    {"GOMP_STACKSIZE", HT_VARIABLE_SHARED},
    {"I_MPI_", HT_VARIABLE_SHARED},
    {"IBV_FORK_SAFE", HT_VARIABLE_SHARED},
    {"LD_", HT_VARIABLE_SHARED},
    {"MPIR_CVAR_", HT_VARIABLE_SHARED},
    {"MV2_", HT_VARIABLE_SHARED},
    {"MVP_", HT_VARIABLE_SHARED},
    {"NCCL_", HT_VARIABLE_SHARED},
    {"OMP_STACKSIZE", HT_VARIABLE_SHARED},
    {"OMPI_MCA_", HT_VARIABLE_SHARED},
    {"RDMAV_", HT_VARIABLE_SHARED},
    {"UCX_", HT_VARIABLE_SHARED},
};

enum ht_variable_kind ht_variable_kind(const char *name)
{
    for (size_t i = 0; i < HT_COUNT(variables); i++)
        if (ht_starts_with(name, variables[i].prefix))
            return variables[i].kind;
    return HT_VARIABLE_IGNORED;
}

/* Returns the first word in `text` that suggests a secret, or NULL. PSM's job keys are called UUIDs. */
static const char *find_secret_word(const char *text)
{
    static const char words[][13] = {"auth",         "bearer",  "cookie", "cred",   "key",   "pass",
                                     "precondition", "private", "pwd",    "secret", "token", "uuid"};
    const char *first = NULL;

    for (size_t i = 0; i < HT_COUNT(words); i++) {
        const char *found = strcasestr(text, words[i]);
        if (found && (!first || found < first))
            first = found;
    }
    return first;
}

/* Returns where a secret may start inside `text`, as in "token=..." or "https://user:...@host", or NULL. */
static const char *find_secret(const char *text)
{
    const char *word = find_secret_word(text), *url = strstr(text, "://");
    const char *sign = word ? strpbrk(word, "= ") : NULL;
    const char *colon = word && !strchr(text, '/') ? strchr(word, ':') : NULL; /* not a search path's */

    if (colon && (!sign || colon < sign))
        sign = colon;
    if (url && strchr(url, '@') && (!sign || url < sign))
        return url + strlen("://");
    return sign ? sign + 1 : NULL;
}

const char *ht_public_value(const char *name, const char *value)
{
    return find_secret_word(name) || find_secret(value) ? HT_WITHHELD : value;
}

void ht_make_argument_public(char *word, size_t size, bool *secret_follows)
{
    const char *inside = find_secret(word);
    const char *secret = *secret_follows ? word : inside;

    *secret_follows = word[0] == '-' && !inside && find_secret_word(word);
    if (secret)
        ht_format(word + (secret - word), size - (size_t)(secret - word), "%s", HT_WITHHELD);
}
