/* A traceparent that is taken is passed on with the same ids. */
#include "host/broker/telemetry/traceparent.h"

#include <string.h>

#include "common/cleanup.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO_FREE char *text = strndup((const char *)data, size);
    cc_trace_context context = cc_traceparent_parse(text);
    char again[CC_TRACEPARENT_SIZE];
    if (text != NULL && cc_trace_context_is_valid(&context) &&
        strncmp(cc_traceparent_format(&context, again) + strlen("00"), text + strlen("00"),
                CC_TRACEPARENT_SIZE - sizeof "0001") != 0) {
        abort();
    }
    return 0;
}
