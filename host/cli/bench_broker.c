/* Benchmarks without a VM. The broker's program takes the samples, since it is its code that is
 * measured. */
#include <sys/wait.h>

#include "common/file.h"
#include "common/io.h"
#include "common/pipe.h"
#include "common/spawn.h"
#include "host/cli/bench.h"

#define OUTPUT_MAX ((size_t)1 << 20)
#define TIMEOUT_MS 600000

static bool take_samples(char *command, json_t **samples, cc_error *err) {
    cc_path program;
    CC_AUTO_CLOSE int reader = -1;
    CC_AUTO_CLOSE int writer = -1;
    CC_AUTO(cc_buffer) output = {0};
    pid_t pid = 0;
    if (!cc_path_beside_program("cc-broker", &program, err) || !cc_pipe(0, &reader, &writer, err) ||
        !cc_spawn_detached((char *[]){program.text, command, NULL}, environ, ".",
                           (int[]){STDIN_FILENO, writer, STDERR_FILENO}, &pid, err)) {
        return false;
    }
    cc_close(&writer);
    bool read = cc_io_read_all(reader, OUTPUT_MAX, cc_deadline_in(TIMEOUT_MS), &output, err);
    (void)waitpid(pid, NULL, read ? 0 : WNOHANG);
    return read && cc_json_parse(cc_buffer_bytes(&output), "the broker's samples", samples, err);
}

static bool median_ms(const json_t *list, double *out, cc_error *err) {
    size_t count = json_array_size(list);
    CC_AUTO_FREE int64_t *samples = calloc(count + 1, sizeof *samples);
    if (samples == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    for (size_t i = 0; i < count; i++) {
        samples[i] = json_integer_value(json_array_get(list, i));
    }
    *out = cc_bench_median_ms(samples, count);
    return true;
}

bool cc_bench_injection(const cc_bench *bench, json_t **result, cc_error *err) {
    (void)bench;
    CC_AUTO(json_t) *samples = NULL;
    double ms = 0;
    double floor_ms = 0;
    return take_samples("time-injection", &samples, err) &&
           median_ms(json_object_get(samples, "injected"), &ms, err) &&
           median_ms(json_object_get(samples, "direct"), &floor_ms, err) &&
           cc_json_pack(result, err, "{s:f, s:f, s:f, s:o}", "ms", ms, "floor_ms", floor_ms,
                        "added_ms", ms - floor_ms, "summary",
                        json_sprintf("adds %.2f ms: %.2f ms, against %.2f ms for a direct request",
                                     ms - floor_ms, ms, floor_ms));
}

bool cc_bench_audit_search(const cc_bench *bench, json_t **result, cc_error *err) {
    (void)bench;
    CC_AUTO(json_t) *samples = NULL;
    double ms = 0;
    double floor_ms = 0;
    return take_samples("time-audit-search", &samples, err) &&
           median_ms(json_object_get(samples, "measured"), &ms, err) &&
           median_ms(json_object_get(samples, "floor"), &floor_ms, err) &&
           cc_json_pack(result, err, "{s:f, s:f, s:o}", "ms", ms, "floor_ms", floor_ms, "summary",
                        json_sprintf("%.2f ms in a million events, against %.2f ms in a thousand",
                                     ms, floor_ms));
}
