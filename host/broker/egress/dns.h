/* The DNS messages of a guest's name server (RFC 1035). No I/O. */
#ifndef CC_BROKER_EGRESS_DNS_H
#define CC_BROKER_EGRESS_DNS_H

#include "common/buffer.h"
#include "host/broker/policy/names.h"

#define CC_DNS_TYPE_A 1

typedef enum {
    CC_DNS_OK = 0,
    CC_DNS_FAILURE = 2,
    CC_DNS_NO_SUCH_NAME = 3,
} cc_dns_status;

typedef struct {
    uint16_t id;
    uint16_t type;
    cc_bytes question;       /* Borrowed, to be echoed. */
    char name[CC_HOST_SIZE]; /* With '?' for a byte that no host name has. */
} cc_dns_query;

/* Reads a standard query with one question. What follows that, such as EDNS options, is ignored. */
CC_MUST_USE bool cc_dns_query_parse(cc_bytes message, cc_dns_query *out, cc_error *err);

/* Appends the reply, which has an A record unless `address` is 0. */
CC_MUST_USE bool cc_dns_reply(const cc_dns_query *query, cc_dns_status status, uint32_t address,
                              cc_buffer *out, cc_error *err);

#endif
