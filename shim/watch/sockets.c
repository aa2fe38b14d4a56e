#include "shim/watch/sockets.h"

#include "shim/base/system.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define END_BYTES (INET6_ADDRSTRLEN + 8)

/* A line of /proc/net/tcp and its like. */
enum { LOCAL = 1, REMOTE, STATE, INODE = 9, SOCKET_WORDS };

struct search {
    unsigned long inode, peer, listener;
    char local[END_BYTES], remote[END_BYTES];
    long state;
    bool unaccepted;
};

/* Turns "0100007F:0050" into "127.0.0.1:80". An IPv4 address reads the same from a socket of either family.
 */
static const char *end_text(const char *word, char text[END_BYTES])
{
    struct in6_addr address = {0};
    char digits[9], host[INET6_ADDRSTRLEN];
    size_t count = 0;

    for (; count < 4 && strcspn(word, ":") >= 8; word += 8)
        address.s6_addr32[count++] = (uint32_t)strtoul(HT_FORMAT(digits, "%s", word), NULL, 16);
    bool six = count == 4 && !IN6_IS_ADDR_V4MAPPED(&address);
    inet_ntop(six ? AF_INET6 : AF_INET, &address.s6_addr32[six || count < 4 ? 0 : 3], host, sizeof host);
    return ht_format(text, END_BYTES, six ? "[%s]:%ld" : "%s:%ld", host,
                     strtol(word + (*word == ':'), NULL, 16));
}

static bool find_own(char *line, void *context)
{
    struct search *search = context;
    char *word[SOCKET_WORDS];

    if (ht_split(line, word, SOCKET_WORDS) < SOCKET_WORDS || strtoul(word[INODE], NULL, 10) != search->inode)
        return true;
    end_text(word[LOCAL], search->local);
    end_text(word[REMOTE], search->remote);
    search->state = strtol(word[STATE], NULL, 16);
    return false;
}

static bool find_other(char *line, void *context)
{
    struct search *search = context;
    char *word[SOCKET_WORDS], end[END_BYTES];

    if (ht_split(line, word, SOCKET_WORDS) < SOCKET_WORDS || !strchr(word[LOCAL], ':') ||
        strtol(strchr(word[LOCAL], ':') + 1, NULL, 16) != strtol(strrchr(search->remote, ':') + 1, NULL, 10))
        return true;

    bool same = strcmp(end_text(word[LOCAL], end), search->remote) == 0;
    long state = strtol(word[STATE], NULL, 16);
    if (state == TCP_LISTEN && (same || word[LOCAL][strspn(word[LOCAL], "0")] == ':')) {
        search->listener = strtoul(word[INODE], NULL, 10);
    } else if (same && strcmp(end_text(word[REMOTE], end), search->local) == 0) {
        search->peer = strtoul(word[INODE], NULL, 10);
        search->unaccepted = !search->peer && state == TCP_ESTABLISHED;
    }
    return !search->peer;
}

static void search_tables(const char *protocol, bool (*visit)(char *line, void *context),
                          struct search *search)
{
    char path[64];

    ht_each_line(HT_FORMAT(path, "/proc/thread-self/net/%s", protocol), visit, search);
    ht_each_line(HT_FORMAT(path, "/proc/thread-self/net/%s6", protocol), visit, search);
}

/* /proc does not tell a Unix socket's peer, so this asks the kernel as ss(8) does. Returns false if there is
 * no such socket. `path` is left alone if it has none. */
static bool ask_about_unix(struct search *search, char *path, size_t size)
{
    struct {
        struct nlmsghdr head;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = (uint32_t)search->inode,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
         .udiag_cookie = {~0U, ~0U}}};
    struct {
        struct nlmsghdr head;
        struct unix_diag_msg body;
        char attributes[256];
    } answer = {0};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);

    if (fd < 0)
        return false;
    bool answered = write(fd, &request, sizeof request) > 0 && read(fd, &answer, sizeof answer) > 0 &&
                    answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(fd);
    search->state = answer.body.udiag_state;
    for (size_t at = 0; answered && at < sizeof answer.attributes / 2;) {
        const struct nlattr *attribute = (const struct nlattr *)(answer.attributes + at);
        const char *value = (const char *)(attribute + 1);
        if (attribute->nla_len <= sizeof *attribute)
            break;
        if (attribute->nla_type == UNIX_DIAG_PEER)
            search->peer = *(const uint32_t *)value;
        else if (attribute->nla_type == UNIX_DIAG_NAME && attribute->nla_len < size)
            *(char *)mempcpy(path, value, attribute->nla_len - sizeof *attribute) = '\0';
        if (attribute->nla_type == UNIX_DIAG_NAME && !*value)
            *path = '@'; /* an abstract name */
        at += NLA_ALIGN(attribute->nla_len);
    }
    return answered;
}

unsigned long ht_json_socket(struct ht_text *json, unsigned long inode)
{
    struct search search = {.inode = inode};
    const char *protocol = "unix";
    char path[128] = "";

    if (ask_about_unix(&search, path, sizeof path)) {
        ask_about_unix(&(struct search){.inode = search.peer}, path, sizeof path);
    } else {
        search_tables(protocol = "tcp", find_own, &search);
        if (!*search.local)
            search_tables(protocol = "udp", find_own, &search);
        if (!*search.local)
            return 0;
        if (search.state == TCP_ESTABLISHED)
            search_tables(protocol, find_other, &search);
    }
    ht_json_object(json, "socket");
    ht_json_string(json, "protocol", protocol);
    ht_json_string(json, "state",
                   search.state == TCP_LISTEN     ? "listening"
                   : search.state == TCP_SYN_SENT ? "connecting"
                   : search.state == TCP_CLOSE    ? "unconnected"
                   : search.unaccepted            ? "unaccepted"
                                                  : "connected");
    bool has_remote = search.state != TCP_LISTEN && search.state != TCP_CLOSE;
    ht_json_string(json, "address", !*search.local ? path : has_remote ? search.remote : search.local);
    ht_json_end_object(json);
    return search.unaccepted ? search.listener : search.peer;
}
