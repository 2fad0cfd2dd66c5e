#include "guest-init/network/netlink.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "common/cleanup.h"

/* Appends with padding, and keeps the length of the last message up to date. */
static void append(cc_netlink *batch, cc_bytes bytes) {
    size_t padded = NLMSG_ALIGN(bytes.len);
    if (padded > sizeof batch->data - batch->len) {
        batch->overflowed = true;
        return;
    }
    if (bytes.len > 0) {
        memcpy(batch->data + batch->len, bytes.data, bytes.len);
    }
    batch->len += padded;
    uint32_t len = (uint32_t)(batch->len - batch->message);
    memcpy(batch->data + batch->message, &len, sizeof len);
}

void cc_netlink_message(cc_netlink *batch, uint16_t type, uint16_t flags, cc_bytes header) {
    struct nlmsghdr head = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    batch->message = batch->len;
    batch->answers += (flags & NLM_F_ACK) != 0;
    append(batch, CC_BYTES_OF(head));
    append(batch, header);
}

void cc_netlink_bytes(cc_netlink *batch, uint16_t type, cc_bytes value) {
    struct nlattr head = {.nla_len = (uint16_t)(sizeof head + value.len), .nla_type = type};
    append(batch, CC_BYTES_OF(head));
    append(batch, value);
}

void cc_netlink_text(cc_netlink *batch, uint16_t type, const char *value) {
    cc_netlink_bytes(batch, type, (cc_bytes){(const uint8_t *)value, strlen(value) + 1});
}

void cc_netlink_u32(cc_netlink *batch, uint16_t type, uint32_t value) {
    cc_netlink_bytes(batch, type, CC_BYTES_OF(value));
}

void cc_netlink_be32(cc_netlink *batch, uint16_t type, uint32_t value) {
    cc_netlink_u32(batch, type, htonl(value));
}

size_t cc_netlink_begin(cc_netlink *batch, uint16_t type) {
    size_t begun = batch->len;
    cc_netlink_bytes(batch, type | NLA_F_NESTED, (cc_bytes){0});
    return begun;
}

void cc_netlink_end(cc_netlink *batch, size_t begun) {
    uint16_t len = (uint16_t)(batch->len - begun);
    if (!batch->overflowed) {
        memcpy(batch->data + begun, &len, sizeof len);
    }
}

bool cc_netlink_send(const cc_netlink *batch, int protocol, const char *what, cc_error *err) {
    if (batch->overflowed) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "the request to %s is too long", what);
    }
    CC_AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
    if (fd < 0 || send(fd, batch->data, batch->len, 0) < 0) {
        return CC_FAIL_ERRNO(err, "cannot %s", what);
    }
    /* The kernel has answered by now, each message in a datagram of its own. */
    for (unsigned i = 0; i < batch->answers; i++) {
        struct {
            struct nlmsghdr head;
            struct nlmsgerr body;
        } answer;
        if (recv(fd, &answer, sizeof answer, MSG_DONTWAIT) != (ssize_t)sizeof answer) {
            return CC_FAIL_ERRNO(err, "no answer to the request to %s", what);
        }
        errno = -answer.body.error;
        if (errno != 0) {
            return CC_FAIL_ERRNO(err, "cannot %s", what);
        }
    }
    return true;
}
