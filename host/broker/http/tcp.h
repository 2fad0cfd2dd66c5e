/* The TCP addresses on which a broker listens, and those of its clients. */
#ifndef CC_BROKER_HTTP_TCP_H
#define CC_BROKER_HTTP_TCP_H

#include <arpa/inet.h>

#include "common/error.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} cc_tcp_address;

typedef struct {
    char host[INET6_ADDRSTRLEN + 2];
    unsigned port;
    cc_tcp_address address;
} cc_tcp_place;

/* Takes PORT (on loopback), IPV4:PORT or [IPV6]:PORT. */
CC_MUST_USE bool cc_tcp_parse(const char *text, cc_tcp_place *out, cc_error *err);
bool cc_tcp_is_loopback(const cc_tcp_place *where);

/* Port 0 becomes the one that the kernel chose. */
CC_MUST_USE bool cc_tcp_listen(cc_tcp_place *where, int *out, cc_error *err);

/* No delay; and keep-alives, which find a peer that vanished, and so end its streams. */
void cc_tcp_tune(int fd);

/* The name under which a client's limits are counted: its address, or for IPv6 its /64. */
void cc_tcp_name_peer(const struct sockaddr_storage *address, char out[INET6_ADDRSTRLEN]);

#endif
