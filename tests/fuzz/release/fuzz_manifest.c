/* A manifest that parses is written and read back with the same measurements and files. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "attestation/release/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    CC_AUTO(cc_manifest) *first = NULL;
    if (!cc_manifest_parse((cc_bytes){data, size}, &first, &err)) {
        return 0;
    }
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_manifest) *second = NULL;
    if (!cc_manifest_format(first, &text, &err) ||
        !cc_manifest_parse(cc_buffer_bytes(&text), &second, &err) ||
        memcmp(first->registers, second->registers, sizeof first->registers) != 0 ||
        memcmp(first->files, second->files, sizeof first->files) != 0) {
        abort();
    }
    return 0;
}
