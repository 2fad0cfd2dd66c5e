/* The frames of the link. Nothing here does I/O. */
#ifndef CC_HOST_LINK_MESSAGES_H
#define CC_HOST_LINK_MESSAGES_H

#include "host/link/link.h"

#define CC_LINK_FRAME_MAX ((size_t)256 << 10)

typedef enum {
    CC_LINK_LAUNCH = 1, /* Broker: JSON. */
    CC_LINK_NEED,       /* Launcher: a file's digest. */
    CC_LINK_DATA,       /* Broker: the next bytes of that file. */
    CC_LINK_STARTED,    /* Launcher: JSON. */
    CC_LINK_ERROR,      /* Launcher: JSON. */
    CC_LINK_LEASE,      /* Broker, before LAUNCH or to a first HELLO: JSON. */
    CC_LINK_HELLO,      /* Launcher, when it has dialled: JSON. */
    CC_LINK_KEEP,       /* Broker: empty. The guest's bytes follow. */
    CC_LINK_DESTROY,    /* Broker: empty. */
} cc_link_type;

CC_MUST_USE bool cc_link_encode_launch(const cc_vm *vm, json_t **out, cc_error *err);
CC_MUST_USE bool cc_link_decode_launch(cc_bytes payload, cc_vm *out, cc_error *err);

CC_MUST_USE bool cc_link_encode_started(const cc_link_started *started, json_t **out,
                                        cc_error *err);
CC_MUST_USE bool cc_link_decode_started(cc_bytes payload, cc_tee tee, cc_link_started *out,
                                        cc_error *err);

CC_MUST_USE bool cc_link_encode_error(const cc_error *cause, json_t **out, cc_error *err);

/* Sets `err` to the launcher's refusal, or to why that does not parse. */
void cc_link_decode_error(cc_bytes payload, cc_error *err);

#endif
