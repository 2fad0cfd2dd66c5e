/* The commands of a push. */
#include "host/broker/policy/git_push.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    CC_AUTO(json_t) *refs = NULL;
    if (!cc_git_push_refs((cc_bytes){data, size}, &refs, &err) && refs != NULL) {
        abort();
    }
    /* A person must be shown just the refs that a preset judges. */
    CC_AUTO(json_t) *shown = NULL;
    if (cc_git_push_describe((cc_bytes){data, size}, &shown, &err) &&
        (refs == NULL ||
         json_array_size(json_object_get(shown, "refs")) != json_array_size(refs))) {
        abort();
    }
    return 0;
}
