/* The two digests that tie hardware evidence to one launch and to one TLS connection.
 * Both ends compute them from what they know themselves; neither is taken from the wire. */
#ifndef CC_COMMON_CHANNEL_BINDING_H
#define CC_COMMON_CHANNEL_BINDING_H

#include "common/buffer.h"
#include "common/channel/identity.h"
#include "common/channel/protocol.h"

#define CC_BINDING_SNP_SIZE 32
#define CC_BINDING_TDX_SIZE 48
#define CC_BINDING_CONNECTION_SIZE 64
#define CC_EXPORTER_SIZE 32

typedef struct {
    uint8_t launch_id[CC_LAUNCH_ID_SIZE];
    uint8_t nonce[CC_NONCE_SIZE];
} cc_challenge;

/* The payload of CC_OPENING_CHALLENGE. */
CC_MUST_USE bool cc_challenge_append(const cc_challenge *challenge, cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_challenge_parse(cc_bytes payload, cc_challenge *out, cc_error *err);

/* HOST_DATA or MRCONFIGID, by `size`: names the deployment's CA and the launch. */
CC_MUST_USE bool cc_binding_of_launch(const cc_public_key *ca,
                                      const uint8_t launch_id[CC_LAUNCH_ID_SIZE], size_t size,
                                      uint8_t *out, cc_error *err);

/* REPORT_DATA: names the connection, the challenge and the guest's key. */
CC_MUST_USE bool cc_binding_of_connection(const uint8_t exporter[CC_EXPORTER_SIZE],
                                          const cc_challenge *challenge,
                                          const cc_public_key *guest_key,
                                          uint8_t out[CC_BINDING_CONNECTION_SIZE], cc_error *err);

#endif
