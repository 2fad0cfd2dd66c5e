/* Builds netlink requests and waits for the kernel's answer. */
#ifndef CC_GUEST_NETWORK_NETLINK_H
#define CC_GUEST_NETWORK_NETLINK_H

#include "common/bytes.h"

#define CC_NETLINK_MAX 2048

/* `cc_netlink batch = {0};` is empty. One that overflows is refused when it is sent. */
typedef struct {
    uint8_t data[CC_NETLINK_MAX];
    size_t len;
    size_t message; /* Where the last message starts. */
    unsigned answers;
    bool overflowed;
} cc_netlink;

/* Starts a message, with its family's fixed header. With NLM_F_ACK, its answer is awaited. */
void cc_netlink_message(cc_netlink *batch, uint16_t type, uint16_t flags, cc_bytes header);

void cc_netlink_bytes(cc_netlink *batch, uint16_t type, cc_bytes value);
void cc_netlink_text(cc_netlink *batch, uint16_t type, const char *value);
void cc_netlink_u32(cc_netlink *batch, uint16_t type, uint32_t value);
void cc_netlink_be32(cc_netlink *batch, uint16_t type, uint32_t value);

/* Attributes between these two are nested. */
size_t cc_netlink_begin(cc_netlink *batch, uint16_t type);
void cc_netlink_end(cc_netlink *batch, size_t begun);

/* `what` completes "cannot ..." in an error. */
CC_MUST_USE bool cc_netlink_send(const cc_netlink *batch, int protocol, const char *what,
                                 cc_error *err);

#endif
