#include "attestation/services/retry.h"

#include <sys/param.h>

/* The first pauses; each later one doubles. AMD KDS allows about one request in 10 s, which the
 * last pause after a 429 covers. */
#define THROTTLED_PAUSE_MS 2500
#define FAILED_PAUSE_MS 250

#define PCCS_PLATFORM_UNKNOWN 461

static bool fail_status(const cc_http_response *response, cc_error *err) {
    long status = response->status;
    /* 400 is how KDS and PCS answer values that no real platform has. */
    bool absent =
        status == 400 || status == 404 || status == 410 || status == PCCS_PLATFORM_UNKNOWN;
    const char *meaning = absent                           ? "the service has no such item"
                          : status == 429                  ? "too many requests; try again later"
                          : status == 401 || status == 403 ? "access is denied"
                          : status / 100 == 3 ? "redirects are not followed; give the final address"
                                              : "the service is failing; try again later";
    return CC_FAIL(err, absent ? CC_ERR_NOT_FOUND : CC_ERR_UNAVAILABLE, "HTTP %ld%s%s: %s", status,
                   response->request_id[0] != '\0' ? ", request id " : "", response->request_id,
                   meaning);
}

static bool is_worth_repeating(const cc_http_response *response) {
    return response->transient || response->status == 408 || response->status == 429 ||
           response->status >= 500;
}

static int64_t pause_ms(const cc_http_response *response, int done) {
    int64_t first_ms = response->status == 429 ? THROTTLED_PAUSE_MS : FAILED_PAUSE_MS;
    int64_t base_ms =
        response->retry_after_s > 0 ? response->retry_after_s * 1000 : first_ms << (done - 1);
    /* Up to an eighth more, so that a fleet does not come back in step. */
    return base_ms + cc_monotonic_ns() / 1000 % (base_ms / 8);
}

void cc_retry_pause(int64_t duration_ms) {
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

bool cc_retry_send(const cc_http_request *request, int tries, cc_deadline deadline,
                   cc_http_response *out, cc_error *err) {
    /* One connection that hangs must leave time for another. */
    int try_ms = cc_deadline_left_ms(deadline) / (tries > 1 ? 2 : 1);
    for (int done = 1;; done++) {
        int left_ms = cc_deadline_left_ms(deadline);
        if (cc_http_send(request, MIN(try_ms, left_ms), out, err) &&
            (out->status == 200 || fail_status(out, err))) {
            return true;
        }
        out->retry_after_s = MIN(out->retry_after_s, CC_RETRY_AFTER_MAX_S);
        int64_t wait_ms = pause_ms(out, done);
        if (done == tries || !is_worth_repeating(out) || wait_ms >= cc_deadline_left_ms(deadline)) {
            return false;
        }
        cc_retry_pause(wait_ms);
    }
}
