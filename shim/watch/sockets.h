/* Describes a socket of this process by its inode, since the watchdog does not share the program's
 * descriptors. Watchdog thread. */
#ifndef HT_SOCKETS_H
#define HT_SOCKETS_H

#include "shim/base/json.h"

/* Writes "socket", if it is one of TCP, UDP or Unix. Returns the inode of the socket at the other end, or of
 * the listener that has yet to accept it; or 0 if that is not on this node. */
unsigned long ht_json_socket(struct ht_text *json, unsigned long inode);

#endif
