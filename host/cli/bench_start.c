/* From asking for a sandbox to its command's first output, in turns with the floor's boot. */
#include "common/clock.h"
#include "host/cli/bench.h"

static bool time_start(const cc_bench *bench, bool pooled, int64_t *elapsed_ns, bool *was_pooled,
                       cc_error *err) {
    CC_AUTO(json_t) *request = NULL;
    CC_AUTO(cc_session) session = {0};
    CC_AUTO(cc_buffer) output = {0};
    int64_t start_ns = cc_monotonic_ns();
    int64_t first_ns = 0;
    if (!cc_bench_request(bench, pooled, &request, err) ||
        !cc_session_open(&session, request, err) ||
        !cc_session_capture(&session, "echo up", &output, &first_ns, err)) {
        return false;
    }
    *elapsed_ns = first_ns - start_ns;
    *was_pooled = json_is_true(json_object_get(json_object_get(session.handle, "cc"), "pooled"));
    return true;
}

static bool measure(const cc_bench *bench, bool pooled, json_t **result, cc_error *err) {
    int64_t ours[CC_BENCH_ROUNDS];
    int64_t floors[CC_BENCH_ROUNDS];
    bool was_pooled = false;
    if (pooled && !time_start(bench, true, &ours[0], &was_pooled, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_BENCH_ROUNDS; i++) {
        if ((pooled && !cc_bench_await_pool(bench, err)) ||
            !cc_floor_boot(&bench->floor, &floors[i], err) ||
            !time_start(bench, pooled, &ours[i], &was_pooled, err)) {
            return false;
        }
        if (was_pooled != pooled) {
            return CC_FAIL(err, CC_ERR_CONFLICT, "the pool had no guest: is the broker in use?");
        }
    }
    return (!pooled || cc_bench_await_pool(bench, err)) &&
           cc_json_pack(result, err, "{s:f, s:f}", "ms", cc_bench_median_ms(ours, CC_BENCH_ROUNDS),
                        "floor_ms", cc_bench_median_ms(floors, CC_BENCH_ROUNDS));
}

bool cc_bench_cold_start(const cc_bench *bench, json_t **result, cc_error *err) {
    return measure(bench, false, result, err);
}

bool cc_bench_pooled_start(const cc_bench *bench, json_t **result, cc_error *err) {
    return measure(bench, true, result, err);
}
