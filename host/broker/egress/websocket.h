/* Redacts the frames that a WebSocket server sends (RFC 6455, section 5). A message is passed on in
 * fragments as it arrives, so a value is also found where the server split it. No I/O. */
#ifndef CC_BROKER_EGRESS_WEBSOCKET_H
#define CC_BROKER_EGRESS_WEBSOCKET_H

#include "host/broker/egress/redact.h"

/* `CC_AUTO(cc_websocket) socket = {0};` */
typedef struct {
    cc_buffer partial; /* A header, or a control frame, that is not whole yet. */
    bool in_data;      /* Within the payload of a data frame, */
    uint64_t left;     /* of which this much is to come, */
    bool last;         /* and which ends its message. */
    bool in_message;
    uint8_t opcode; /* For the next fragment that we send. */
} cc_websocket;

void cc_websocket_drop(cc_websocket *socket);

/* Fails on a masked frame or an extension, behind which a value could pass unseen. */
CC_MUST_USE bool cc_websocket_feed(cc_websocket *socket, cc_redactor *redactor, cc_bytes piece,
                                   cc_buffer *out, cc_error *err);

#endif
