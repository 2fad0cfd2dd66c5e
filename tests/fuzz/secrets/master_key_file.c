/* The key file, and the sealed text in it. */
#include "host/broker/state/master_key.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint8_t zeros[CC_VAULT_KEY_SIZE];
    cc_error err;
    cc_bytes key;
    CC_AUTO(json_t) *description = NULL;
    CC_AUTO(cc_vault) *vault = NULL;
    CC_AUTO(cc_secret) *value = NULL;
    if (cc_master_key_parse((cc_bytes){data, size}, &description, &key, &err) &&
        cc_vault_new(CC_BYTES_OF(zeros), &vault, &err) &&
        cc_vault_unseal(vault, "", cc_json_text(description, "sealed"), &value, &err)) {
        abort(); /* Nothing was sealed with this key. */
    }
    return 0;
}
