/* The rule by which the audit log, and a receipt's part of it, are chained. */
#ifndef CC_COMMON_HASH_CHAIN_H
#define CC_COMMON_HASH_CHAIN_H

#include "common/error.h"

#define CC_CHAIN_HASH_SIZE 65

/* Replaces `hash`, which is hex or "" before the first record, with the SHA-256 of it, a line feed
 * and the record. */
CC_MUST_USE bool cc_hash_chain_advance(char hash[CC_CHAIN_HASH_SIZE], const char *record,
                                       cc_error *err);

#endif
