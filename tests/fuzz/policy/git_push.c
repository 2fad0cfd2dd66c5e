/* The commands of a push. */
#include "host/broker/policy/git_push.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    CC_AUTO(json_t) *refs = NULL;
    if (!cc_git_push_refs((cc_bytes){data, size}, &refs, &err) && refs != NULL) {
        abort();
    }
    return 0;
}
