/* What both ends of the Confidential Containers KBS protocol compute (docs/kbs.md). No I/O. */
#ifndef CC_ATTESTATION_KBS_PROTOCOL_H
#define CC_ATTESTATION_KBS_PROTOCOL_H

#include "common/json.h"

#define CC_KBS_VERSION "0.4.0"
#define CC_KBS_COOKIE "kbs-session-id"
#define CC_KBS_EC_ALGORITHM "ECDH-ES+A256KW"
#define CC_KBS_DIGEST_SIZE 48
#define CC_KBS_THUMBPRINT_SIZE 44 /* SHA-256 in base64url, and a NUL. */

/* The report data that binds a nonce and a public key, where there is no additional evidence. */
CC_MUST_USE bool cc_kbs_digest(const char *nonce, json_t *key, uint8_t out[CC_KBS_DIGEST_SIZE],
                               cc_error *err);

/* Takes a public JWK with no other members than the protocol's: EC (P-256 or P-521) for
 * ECDH-ES+A256KW, or RSA (2048 to 4096 bits) for RSA-OAEP-256. */
CC_MUST_USE bool cc_kbs_key_check(json_t *key, cc_error *err);

/* RFC 7638. */
CC_MUST_USE bool cc_kbs_key_thumbprint(const json_t *key, char out[CC_KBS_THUMBPRINT_SIZE],
                                       cc_error *err);

/* A flattened JWE with A256GCM and all of its header protected, for a checked key. */
CC_MUST_USE bool cc_kbs_encrypt(const json_t *key, cc_bytes value, json_t **jwe, cc_error *err);

/* Opens one with a private key, and takes no other algorithms than that key's and A256GCM. */
CC_MUST_USE bool cc_kbs_decrypt(const json_t *key, json_t *jwe, cc_buffer *value, cc_error *err);

#endif
