/* Statements signed with the deployment's Ed25519 key. Each starts with a label of its own kind,
 * which also keeps it apart from the certificates that the key signs: those start with 0x30. */
#ifndef CC_COMMON_STATEMENT_H
#define CC_COMMON_STATEMENT_H

#include "common/channel/identity.h"

#define CC_STATEMENT_SIGNATURE_SIZE 64

CC_MUST_USE bool cc_statement_sign(EVP_PKEY *key, cc_bytes statement,
                                   uint8_t signature[CC_STATEMENT_SIGNATURE_SIZE], cc_error *err);

CC_MUST_USE bool cc_statement_is_signed(const cc_public_key *key, cc_bytes statement,
                                        const uint8_t signature[CC_STATEMENT_SIGNATURE_SIZE]);

#endif
