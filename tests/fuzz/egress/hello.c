/* A client's first bytes, in two pieces. */
#include "common/channel/tls.h"
#include "host/broker/egress/opening.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static SSL_CTX *context;
    cc_error err;
    CC_AUTO(cc_hello) hello = {0};
    if (context == NULL && !cc_hello_context(&context, &err)) {
        abort();
    }
    if (cc_speaks_judge((cc_bytes){data, size}) == CC_SPEAKS_TLS &&
        cc_hello_read(&hello, context, (cc_bytes){data, size / 2}, &err) &&
        (hello.whole || cc_hello_read(&hello, context, (cc_bytes){data, size}, &err)) &&
        hello.len > size) {
        abort();
    }
    return 0;
}
