/* The numbers of the channel between a broker and a guest. docs/channel.md describes it. */
#ifndef CC_COMMON_CHANNEL_PROTOCOL_H
#define CC_COMMON_CHANNEL_PROTOCOL_H

#include <stddef.h>

#define CC_CHANNEL_VERSION 1
#define CC_LAUNCH_ID_SIZE 32
#define CC_NONCE_SIZE 32

/* What a guest that cannot even start TLS writes to its port, before a line that says why. */
#define CC_PLAIN_FAILURE_PREFIX "cc-init: "

/* The frames of the opening, sent directly over TLS and in this order. */
typedef enum {
    CC_OPENING_CHALLENGE = 1, /* Broker: version byte, launch id, nonce. */
    CC_OPENING_EVIDENCE = 2,  /* Guest: the nonce, then the evidence. */
    CC_OPENING_SESSION = 3,   /* Broker, after the verdict: JSON with the time and root image. */
    CC_OPENING_READY = 4,     /* Guest: empty. Streams follow. */
    CC_OPENING_FAILURE = 5,   /* Guest, in place of either of its frames: a line of text. */
    CC_OPENING_CONTINUE = 6,  /* Broker, in place of the session when reconnecting: empty. */
} cc_opening_type;
#define CC_OPENING_MAX ((size_t)64 << 10)

/* Whom a stream talks to. */
typedef enum {
    CC_SERVICE_SUPERVISOR = 's',
    CC_SERVICE_LOG = 'l',
    CC_SERVICE_ATTEST = 'a',  /* A challenge frame, and then its evidence or a failure. */
    CC_SERVICE_CONTROL = 'c', /* A call to cc-init. */
    CC_SERVICE_PORT = 'p',    /* A connection to a port of the workload. */
    CC_SERVICE_EGRESS = 'e',
} cc_service;
#define CC_GUEST_LOG_MAX ((size_t)1 << 20)

/* A stream to a port begins with its number, big-endian in 16 bits, and one of these in answer. */
enum {
    CC_PORT_CLOSED,
    CC_PORT_OPEN,
    CC_PORT_BUSY
};
#define CC_PORT_CONNECTIONS_MAX 256 /* Half of the streams, so that commands always have some. */

#endif
