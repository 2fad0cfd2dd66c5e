#include "host/broker/secrets/sources/kind.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO_FREE char *xml = strndup((const char *)data, size);
    CC_AUTO(cc_buffer) value = {0};
    time_t expires_at = 0;
    cc_error err;
    (void)!cc_sts_reply_read(xml, &value, &expires_at, &err);
    return 0;
}
