/* A stranger's tee-pubkey. */
#include "attestation/kbs/protocol.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    char thumbprint[CC_KBS_THUMBPRINT_SIZE];
    CC_AUTO(json_t) *key = NULL;
    CC_AUTO(json_t) *jwe = NULL;
    (void)(cc_json_parse((cc_bytes){data, size}, "the key", &key, &err) &&
           cc_kbs_key_check(key, &err) && cc_kbs_key_thumbprint(key, thumbprint, &err) &&
           cc_kbs_encrypt(key, cc_bytes_of_text("value"), &jwe, &err));
    return 0;
}
