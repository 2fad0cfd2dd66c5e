/* The frames of an `e` stream. The broker's first frame says what the stream is for.
 * docs/network.md describes them. */
#ifndef CC_GUEST_NETWORK_PROTOCOL_H
#define CC_GUEST_NETWORK_PROTOCOL_H

#include <stddef.h>

typedef enum {
    CC_EGRESS_TRUST = 1,      /* Broker: the CA and its configured roots, as PEM. */
    CC_EGRESS_NO_ROOTS = 2,   /* Guest: the image has no public roots. */
    CC_EGRESS_ROOTS = 3,      /* Broker: its own, as PEM. */
    CC_EGRESS_TRUSTED = 4,    /* Guest: empty, or why not. */
    CC_EGRESS_RESOLVE = 5,    /* Broker: empty. Datagrams follow, both ways. */
    CC_EGRESS_DATAGRAM = 6,   /* The asker's endpoint, then a DNS message. */
    CC_EGRESS_ACCEPT = 7,     /* Broker: empty. It will take one connection. */
    CC_EGRESS_CONNECTION = 8, /* Guest: the endpoint that was dialled. Its bytes follow. */
} cc_egress_frame;

#define CC_EGRESS_ENDPOINT_SIZE 6 /* An IPv4 address and a port, in network order. */
#define CC_EGRESS_DATAGRAM_MAX 512
#define CC_EGRESS_ROOTS_MAX ((size_t)1 << 20)
#define CC_EGRESS_MAX_CONNECTIONS 96 /* At once. More wait in the guest's listen queue. */

#endif
