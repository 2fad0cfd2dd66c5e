#include "common/hash_chain.h"

#include "common/openssl.h"
#include "common/text.h"

bool cc_hash_chain_advance(char hash[CC_CHAIN_HASH_SIZE], const char *record, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    uint8_t digest[CC_CHAIN_HASH_SIZE / 2];
    return cc_buffer_printf(&text, err, "%s\n%s", hash, record) &&
           cc_digest(EVP_sha256(), cc_buffer_bytes(&text), digest, err) &&
           cc_hex_encode(CC_BYTES_OF(digest), hash) != NULL;
}
