/* What one broker says to another before it forwards a client's requests. */
#include "host/broker/cluster/peer.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO(cc_peer_greeting) greeting = {0};
    cc_error err;
    (void)!cc_peer_greeting_decode((cc_bytes){data, size}, &greeting, &err);
    return 0;
}
