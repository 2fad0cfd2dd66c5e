/* One TCP connection of a workload, and the broker's own to the server. It has a thread. */
#ifndef CC_BROKER_EGRESS_CONNECTION_H
#define CC_BROKER_EGRESS_CONNECTION_H

#include "host/broker/audit/audit.h"
#include "host/broker/egress/guard.h"
#include "host/broker/policy/names.h"

/* How long a request or a tunnel may carry nothing, either way. */
#define CC_EGRESS_SILENCE_MS (60 * 60 * 1000)

#define CC_ONLY_HTTP                                                                               \
    "%s has a secret bound to it, or rules for methods or paths, so only HTTP and HTTPS may "      \
    "reach it"

struct cc_connection {
    cc_egress_session *session;
    uint32_t dialled;        /* The IPv4 address that the workload used, */
    char host[CC_HOST_SIZE]; /* and what that stands for. */
    uint16_t port;
    cc_wire client;
    cc_wire server;     /* Its descriptor is -1 until it is dialled. */
    cc_address address; /* The server's. */
    cc_audit_ticket ticket;
    char refused[INET6_ADDRSTRLEN]; /* An address of the host that the rules refuse, or "". */
    bool needs_inspection; /* The rules for an address of the host turned out to ask for it. */
    unsigned wait_s;       /* Not 0 once the sandbox's rate has refused it, which ends it. */
};

/* Takes `stream`, also on failure, and a place in the session, which must have one. */
CC_MUST_USE bool cc_connection_new(cc_egress_session *session, int stream, uint32_t dialled,
                                   uint16_t port, cc_connection **out, cc_error *err);
void cc_connection_free(cc_connection *connection);
CC_DEFINE_DROP(cc_connection, cc_connection_free)

bool cc_connection_is_by_address(const cc_connection *connection);

/* With the server's address once it is dialled. */
cc_destination cc_connection_destination(const cc_connection *connection);

/* Counts a dial or a request against the sandbox's rate, before it is logged as allowed. */
CC_MUST_USE bool cc_connection_spend(cc_connection *connection, cc_error *err);

/* cc_answer_status(), or 429 if the rate was the cause. */
unsigned cc_connection_status(const cc_connection *connection, const cc_error *cause);

/* Resolves the host, logs, and connects to an address that `to` is allowed at. If the client's TLS
 * was terminated, it starts TLS and verifies the server. A refusal is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_connection_dial(cc_connection *connection, const cc_guard *guard,
                                    const cc_destination *to, cc_error *err);

/* Closes the connection to the server, if there is one, and logs how it ended. */
void cc_connection_hang_up(cc_connection *connection, const cc_error *cause);

/* For a relay's tick: fails if `flow` is no longer allowed, or the session is ending. */
CC_MUST_USE bool cc_connection_review(const cc_connection *connection, const cc_flow *flow,
                                      cc_error *err);

/* Logs a denial, of a request if `event` has a method, and keeps it for the workload to read. */
void cc_connection_deny(cc_connection *connection, cc_audit_event event, const cc_error *cause);

/* For the session's thread: cuts them all, and waits. */
void cc_connections_end(cc_egress_session *session);

#endif
