/* A request that is held, as a person is shown it; and a stored reply, as it is replayed. */
#include "host/broker/egress/replay.h"
#include "host/broker/egress/summary.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    cc_bytes in = {data, size};
    CC_AUTO(cc_buffer) out = {0};
    CC_AUTO(cc_http_head) head = {0};
    bool whole = false;
    if (cc_replay_format(in, &out, &err) ||
        !cc_http_head_take(&in, CC_HTTP_REQUEST, &head, &whole, &err) || !whole) {
        return 0;
    }
    CC_AUTO(json_t) *secrets = json_array();
    CC_AUTO(json_t) *shown = NULL;
    cc_summary summary = {"https://a.test:443", head.target, &head, secrets, NULL, in};
    if (!cc_summary_exact(&summary, &out, &err) || !cc_summary_of_retry(&summary, &out, &err) ||
        (!cc_summary_show(&summary, &shown, &out, &err) && !cc_summary_is_push(&summary))) {
        abort();
    }
    return 0;
}
