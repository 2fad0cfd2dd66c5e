/* A lease lets a launcher keep its VM while no broker is there, and dial one until it is. The
 * credential is good for one launch alone. It keeps strangers from taking that launch's place, and
 * no more: the guest is trusted for its evidence. docs/link.md has the protocol. */
#ifndef CC_HOST_LINK_LEASE_H
#define CC_HOST_LINK_LEASE_H

#include <sys/un.h>

#include "common/channel/identity.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"

#define CC_LEASE_MAX_S 86400
#define CC_LEASE_BROKERS_MAX 16

typedef struct {
    uint8_t bytes[32];
} cc_link_credential;

/* Where a deployment's brokers take TCP connections from launchers. */
typedef struct {
    size_t count;
    struct cc_link_broker {
        char host[254]; /* A name, or an address without brackets. */
        char port[6];
    } all[CC_LEASE_BROKERS_MAX];
    cc_public_key ca; /* The key that certifies them. */
} cc_link_brokers;

typedef struct {
    uint32_t seconds; /* 0: there is no lease, and the VM ends with the link. */
    cc_path address;  /* The absolute path of a Unix socket, or "". */
    cc_link_brokers brokers;
    cc_link_credential credential;
} cc_lease;

/* Reads a list of "HOST:PORT", and leaves the CA alone. */
CC_MUST_USE bool cc_link_brokers_read(const json_t *list, cc_link_brokers *out, cc_error *err);

CC_MUST_USE bool cc_lease_encode(const cc_lease *lease, json_t **out, cc_error *err);
CC_MUST_USE bool cc_lease_decode(cc_bytes payload, cc_lease *out, cc_error *err);

typedef struct {
    cc_link_credential credential;
    bool first; /* The credential is a ticket: the launcher has no VM yet. */
} cc_link_hello;

CC_MUST_USE bool cc_lease_encode_hello(const cc_link_hello *hello, json_t **out, cc_error *err);
CC_MUST_USE bool cc_lease_decode_hello(cc_bytes payload, cc_link_hello *out, cc_error *err);

/* For a launcher that the broker has started itself. It goes before the launch. */
CC_MUST_USE bool cc_lease_grant(int link, const cc_lease *lease, cc_deadline deadline,
                                cc_error *err);

/* How long either end bears the other's silence, under a lease of so many seconds. */
int cc_lease_silence_ms(uint32_t seconds);

/* Makes a TCP link fail after that much silence. */
void cc_lease_watch_link(int link, uint32_t seconds);

/* A socket's path is limited to 107 bytes, so it is reached through *folder, a new descriptor. */
CC_MUST_USE bool cc_lease_locate(const char *address, int *folder, struct sockaddr_un *out,
                                 cc_error *err);

#endif
