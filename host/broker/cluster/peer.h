/* A connection between two brokers: mutual TLS under the deployment's CA, a greeting and its
 * answer, and then the HTTP requests of one client (docs/cluster.md). */
#ifndef CC_BROKER_CLUSTER_PEER_H
#define CC_BROKER_CLUSTER_PEER_H

#include <netinet/in.h>

#include "host/broker/cluster/cluster.h"
#include "host/broker/http/wire.h"

/* What only the broker that a client dialled can know of it. It is said before the client's first
 * byte, so no header of the client's can stand in for it. */
typedef struct {
    char client[INET6_ADDRSTRLEN];
    bool secure; /* The client speaks TLS. */
    bool owner;  /* It is that broker's own Unix user. */
    /* Optional: {"method", "query"} of a signed URL, whose sandbox is sought. */
    json_t *sought;
} cc_peer_greeting;

void cc_peer_greeting_drop(cc_peer_greeting *greeting);

/* Does no I/O. */
CC_MUST_USE bool cc_peer_greeting_decode(cc_bytes payload, cc_peer_greeting *out, cc_error *err);

/* For both ends, with a new key that `ca` certifies as the peer `name`. `ca` is borrowed. */
CC_MUST_USE bool cc_peer_context(EVP_PKEY *ca, const char *name, SSL_CTX **out, cc_error *err);

/* Fills an empty wire. It is CC_ERR_NOT_FOUND if the member lacks what is sought. */
CC_MUST_USE bool cc_peer_dial(const cc_cluster *cluster, const cc_cluster_member *member,
                              const cc_peer_greeting *greeting, cc_wire *wire, cc_error *err);

/* The other end, in this order. */
CC_MUST_USE bool cc_peer_accept(const cc_cluster *cluster, cc_wire *wire, cc_deadline deadline,
                                cc_peer_greeting *out, cc_error *err);
CC_MUST_USE bool cc_peer_answer(cc_wire *wire, bool found, cc_deadline deadline, cc_error *err);

#endif
