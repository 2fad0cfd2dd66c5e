#include "attestation/core/cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "common/openssl.h"

#define SETS 512
#define WAYS 8
#define SIZE_MAX_TOTAL ((size_t)32 << 20)

struct cc_cache_entry {
    atomic_uint references;
    cc_fingerprint key;
    void *value;
    void (*release)(void *);
    size_t size;
};

/* Set-associative: a key can only be in one set, whose entries are kept newest first. */
struct cc_cache {
    pthread_mutex_t lock;
    size_t size;
    size_t hand; /* The set that is emptied next when `size` is over the limit. */
    cc_cache_entry *sets[SETS][WAYS];
};

/* With EVP_sha256(), each digest looks the algorithm up again, which costs more than a short
 * digest does. Set once, and kept until the process ends. */
static EVP_MD *sha256;

static void fetch_sha256(void) {
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

static bool digest_sized(EVP_MD_CTX *digest, cc_bytes bytes) {
    uint8_t len[8];
    cc_store_le(len, sizeof len, bytes.len);
    return EVP_DigestUpdate(digest, len, sizeof len) == 1 &&
           EVP_DigestUpdate(digest, bytes.data, bytes.len) == 1;
}

bool cc_fingerprint_make(const char *label, const cc_bytes *parts, size_t count,
                         cc_fingerprint *out, cc_error *err) {
    static pthread_once_t fetched = PTHREAD_ONCE_INIT;
    (void)pthread_once(&fetched, fetch_sha256);
    CC_AUTO(EVP_MD_CTX) *digest = EVP_MD_CTX_new();
    bool ok = digest != NULL && EVP_DigestInit_ex(digest, sha256, NULL) == 1 &&
              digest_sized(digest, cc_bytes_of_text(label));
    for (size_t i = 0; ok && i < count; i++) {
        ok = digest_sized(digest, parts[i]);
    }
    return (ok && EVP_DigestFinal_ex(digest, out->bytes, NULL) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot compute a digest");
}

bool cc_cache_new(cc_cache **out, cc_error *err) {
    cc_cache *cache = calloc(1, sizeof *cache);
    if (cache == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    (void)pthread_mutex_init(&cache->lock, NULL);
    *out = cache;
    return true;
}

static void evict(cc_cache *cache, cc_cache_entry **slot) {
    if (*slot != NULL) {
        cache->size -= (*slot)->size;
        cc_cache_entry_release(CC_MOVE(*slot));
    }
}

static void shrink_to(cc_cache *cache, size_t size) {
    while (cache->size > size) {
        for (size_t way = 0; way < WAYS; way++) {
            evict(cache, &cache->sets[cache->hand][way]);
        }
        cache->hand = (cache->hand + 1) % SETS;
    }
}

void cc_cache_free(cc_cache *cache) {
    if (cache != NULL) {
        shrink_to(cache, 0);
        (void)pthread_mutex_destroy(&cache->lock);
        free(cache);
    }
}

static cc_cache_entry **set_of(cc_cache *cache, const cc_fingerprint *key) {
    return cache->sets[((size_t)key->bytes[0] << 8 | key->bytes[1]) % SETS];
}

cc_cache_entry *cc_cache_get(cc_cache *cache, const cc_fingerprint *key) {
    cc_cache_entry **set = set_of(cache, key);
    cc_cache_entry *found = NULL;
    (void)pthread_mutex_lock(&cache->lock);
    for (size_t way = 0; way < WAYS && found == NULL; way++) {
        if (set[way] != NULL && memcmp(&set[way]->key, key, sizeof *key) == 0) {
            found = set[way];
            found->references++;
        }
    }
    (void)pthread_mutex_unlock(&cache->lock);
    return found;
}

bool cc_cache_put(cc_cache *cache, const cc_fingerprint *key, void *value, void (*release)(void *),
                  size_t size, cc_cache_entry **out, cc_error *err) {
    cc_cache_entry *entry = malloc(sizeof *entry);
    if (entry == NULL) {
        if (release != NULL) {
            release(value);
        }
        return CC_FAIL_MEMORY(err);
    }
    /* One reference is the cache's, and one the caller's. */
    *entry = (cc_cache_entry){2, *key, value, release, size + sizeof *entry};
    cc_cache_entry **set = set_of(cache, key);
    (void)pthread_mutex_lock(&cache->lock);
    evict(cache, &set[WAYS - 1]);
    for (size_t way = WAYS - 1; way > 0; way--) {
        set[way] = set[way - 1];
    }
    set[0] = entry;
    cache->size += entry->size;
    shrink_to(cache, SIZE_MAX_TOTAL);
    (void)pthread_mutex_unlock(&cache->lock);
    *out = entry;
    return true;
}

const void *cc_cache_entry_value(const cc_cache_entry *entry) {
    return entry->value;
}

void cc_cache_entry_release(cc_cache_entry *entry) {
    if (entry != NULL && --entry->references == 0) {
        if (entry->release != NULL) {
            entry->release(entry->value);
        }
        free(entry);
    }
}
