#include "attestation/tdx/tdx_event_log.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_bytes log = {data, size};
    cc_error err;
    cc_tdx_replay replay;
    CC_AUTO(json_t) *listing = json_array();
    if (cc_tdx_event_log_replay(log, listing, &replay, &err) &&
        (!cc_tdx_event_log_detect(log) || json_array_size(listing) != replay.events ||
         replay.log_bytes > size)) {
        abort();
    }
    return 0;
}
