/* A guest's request to be signed: lines with the key, the target, then names and values. */
#include <string.h>

#include "host/broker/secrets/resign.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO_FREE char *text = strndup((const char *)data, size);
    char *rest = text;
    const char *key = strsep(&rest, "\n");
    cc_sigv4_header headers[2 * CC_SIGV4_HEADERS_MAX];
    cc_sigv4_request request = {"PUT", strsep(&rest, "\n") ?: "/", headers, 0, {data, size}};
    while (rest != NULL && request.header_count < CC_COUNT(headers)) {
        const char *name = strsep(&rest, "\n");
        headers[request.header_count++] = (cc_sigv4_header){name, strsep(&rest, "\n") ?: ""};
    }
    cc_error err;
    CC_AUTO(json_t) *sigv4 =
        json_pack("{s:s, s:s}", "service", size % 2 ? "s3" : "sts", "region", "r");
    CC_AUTO(json_t) *added = NULL;
    (void)!cc_resign_check("OURS", &request, &err);
    (void)!cc_resign(sigv4, key, &request, 0, &added, &err);
    return 0;
}
