#include "host/broker/egress/dns.h"

#include "guest-init/network/protocol.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    cc_dns_query query;
    CC_AUTO(cc_buffer) reply = {0};
    if (cc_dns_query_parse((cc_bytes){data, size}, &query, &err) &&
        (!cc_dns_reply(&query, CC_DNS_OK, 1, &reply, &err) || reply.len > CC_EGRESS_DATAGRAM_MAX)) {
        abort();
    }
    return 0;
}
