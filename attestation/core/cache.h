/* What a verifier remembers between calls, so that a known platform costs one signature check.
 *
 * It holds only facts that time cannot change: "these bytes parse to this", "this key made this
 * signature". Dates, revocation and policy are judged anew on each call, so an entry cannot
 * outlive an expiry or a revocation. Never store a conclusion that rests on one of those.
 *
 * Thread-safe and bounded: an entry may be dropped at any time. */
#ifndef CC_ATTESTATION_CACHE_H
#define CC_ATTESTATION_CACHE_H

#include "common/bytes.h"
#include "common/cleanup.h"

typedef struct cc_cache cc_cache;
typedef struct cc_cache_entry cc_cache_entry;

/* A SHA-256 digest that stands for some bytes. */
typedef struct {
    uint8_t bytes[32];
} cc_fingerprint;

/* Digests a label and every input that the fact depends on, each with its length. */
CC_MUST_USE bool cc_fingerprint_make(const char *label, const cc_bytes *parts, size_t count,
                                     cc_fingerprint *out, cc_error *err);

CC_MUST_USE bool cc_cache_new(cc_cache **out, cc_error *err);
void cc_cache_free(cc_cache *cache);

/* A reference to the entry, or NULL. Its value stays valid, and must not change, while held. */
cc_cache_entry *cc_cache_get(cc_cache *cache, const cc_fingerprint *key);

/* Takes `value` (even on failure), to be freed with `release`; both may be NULL. `size` is about
 * the memory that it holds. *out gets a reference. */
CC_MUST_USE bool cc_cache_put(cc_cache *cache, const cc_fingerprint *key, void *value,
                              void (*release)(void *), size_t size, cc_cache_entry **out,
                              cc_error *err);

const void *cc_cache_entry_value(const cc_cache_entry *entry);
void cc_cache_entry_release(cc_cache_entry *entry);
CC_DEFINE_DROP(cc_cache_entry, cc_cache_entry_release)

#endif
