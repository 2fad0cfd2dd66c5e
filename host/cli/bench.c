/* cc-sandbox bench: each figure beside its floor, measured in turns in one run. */
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "host/cli/floor.h"
#include "host/cli/placement.h"
#include "host/cli/session.h"
#include "host/doctor/doctor.h"

#define ROUNDS 7
#define NAME "cold-start"

static const char help[] =
    "Usage: cc-sandbox bench [" NAME "] [OPTION]... [--json]\n" NAME
    ": from asking for a sandbox to its command's first output, attested. Its floor is\n"
    "bare QEMU booting the same kernel into an init that answers at once. Medians of 7 turns "
    "each.\n"
    "On a host without a TEE it is simulated, and says so.\n"
    "\n" CC_PLACEMENT_HELP "\n"
    "Example: cc-sandbox bench " NAME " --json\n";

static bool cold_start(json_t *sandbox, int64_t *elapsed_ns, json_t **attestation,
                       json_t **releases, cc_error *err) {
    CC_AUTO(cc_session) session = {0};
    CC_AUTO(cc_buffer) output = {0};
    int64_t start_ns = cc_monotonic_ns();
    int64_t first_ns = 0;
    if (!cc_session_open(&session, sandbox, err) ||
        !cc_session_capture(&session, "echo up", &output, &first_ns, err)) {
        return false;
    }
    *elapsed_ns = first_ns - start_ns;
    return attestation == NULL ||
           (cc_session_attestation(&session, attestation, err) &&
            cc_client_call(session.client, "GET", "/releases", NULL, NULL, releases, err));
}

static const char *folder_of(const json_t *releases, const char *name) {
    for (size_t i = 0; i < json_array_size(releases); i++) {
        if (strcmp(cc_json_text(json_array_get(releases, i), "name"), name) == 0) {
            return cc_json_text(json_array_get(releases, i), "folder");
        }
    }
    return "";
}

static int compare(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static double median_ms(int64_t samples_ns[ROUNDS]) {
    qsort(samples_ns, ROUNDS, sizeof *samples_ns, compare);
    size_t middle = ROUNDS / 2;
    return (double)samples_ns[middle] / 1e6;
}

static bool measure(json_t *placement, json_t **result, cc_error *err) {
    CC_AUTO(json_t) *sandbox = NULL;
    CC_AUTO(json_t) *attestation = NULL;
    CC_AUTO(json_t) *releases = NULL;
    int64_t ours[ROUNDS];
    int64_t floors[ROUNDS];
    cc_floor floor = {0};
    /* A first boot, not counted, starts the broker and fills the launcher's cache. */
    if (!cc_json_pack(&sandbox, err, "{s:O}", "cc", placement) ||
        !cold_start(sandbox, &ours[0], &attestation, &releases, err) ||
        !cc_tee_parse(cc_json_text(attestation, "tee"), &floor.tee, err) ||
        !cc_json_unpack(attestation, "the attestation", err, "{s:I, s:I, s:{s:s}}", "cpus",
                        &floor.cpus, "memoryMB", &floor.memory_mib, "host", "accel",
                        &floor.accel)) {
        return false;
    }
    floor.release_folder = folder_of(releases, cc_json_text(attestation, "release"));
    for (size_t i = 0; i < ROUNDS; i++) {
        if (!cc_floor_boot(&floor, &floors[i], err) ||
            !cold_start(sandbox, &ours[i], NULL, NULL, err)) {
            return false;
        }
    }
    double ms = median_ms(ours);
    double floor_ms = median_ms(floors);
    return cc_json_pack(result, err, "{s:s, s:f, s:f, s:f, s:s, s:s, s:b}", "name", NAME, "ms", ms,
                        "floor_ms", floor_ms, "ratio", ms / floor_ms, "tee", cc_tee_name(floor.tee),
                        "accel", floor.accel, "simulated", cc_tee_is_simulated(floor.tee));
}

static bool place(json_t *placement, cc_error *err) {
    if (json_object_get(placement, "via") != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "the floor is measured here, so run bench on the host");
    }
    cc_tee tee;
    if (!cc_placement_defaults(placement, err)) {
        return false;
    }
    bool simulate = json_object_get(placement, "tee") == NULL && !cc_doctor_detect(&tee, err);
    return (!simulate || cc_placement_option(placement, CC_OPTION_TEE, "sim", err)) &&
           cc_placement_finish(placement, err);
}

static bool run(int argc, char **argv, cc_error *err) {
    CC_AUTO(json_t) *placement = NULL;
    CC_AUTO(json_t) *result = NULL;
    bool as_json = false;
    if (!cc_placement_parse(argc, argv, &placement, &as_json, err)) {
        return false;
    }
    bool named = optind < argc && strcmp(argv[optind], NAME) == 0;
    optind += named;
    if (!cc_no_more_words(argc, argv, err) || !place(placement, err) ||
        !measure(placement, &result, err)) {
        return false;
    }
    if (as_json) {
        CC_AUTO(json_t) *all = named ? json_incref(result) : json_pack("[O]", result);
        return cc_print_json(all, err);
    }
    (void)printf(NAME ": %.0f ms, floor %.0f ms, %.2f times the floor (%s%s, %s)\n",
                 json_real_value(json_object_get(result, "ms")),
                 json_real_value(json_object_get(result, "floor_ms")),
                 json_real_value(json_object_get(result, "ratio")),
                 json_is_true(json_object_get(result, "simulated")) ? "simulated TEE: " : "",
                 cc_json_text(result, "tee"), cc_json_text(result, "accel"));
    return true;
}

int cc_command_bench(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || run(argc, argv, &err) ? CC_STATUS_OK
                                                                    : cc_complain(&err);
}
