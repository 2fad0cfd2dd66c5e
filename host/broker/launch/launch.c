#include "host/broker/launch/launch.h"

#include <string.h>

#include "common/base64.h"
#include "host/broker/launch/fault.h"
#include "host/broker/launch/verdict.h"
#include "host/broker/state/launches.h"

static cc_deadline boot_deadline(const cc_spec *spec) {
    return cc_deadline_in((int64_t)spec->boot_timeout_s * 1000);
}

/* Says who was too slow, or else what failed. */
static bool blame(const cc_spec *spec, const char *who, const char *what, cc_error *err) {
    return err->code == CC_ERR_TIMEOUT
               ? CC_FAIL(err, CC_ERR_TIMEOUT,
                         "%s did not answer within %u s (--boot-timeout gives a slow host longer)",
                         who, spec->boot_timeout_s)
               : CC_FAIL_CONTEXT(err, "%s", what);
}

static bool boot(const cc_spec *spec, const cc_blueprint *blueprint, int link,
                 cc_link_started *started, cc_error *err) {
    cc_vm vm = blueprint->vm;
    cc_path paths[CC_VM_FILE_COUNT];
    const char *names[CC_VM_FILE_COUNT];
    for (size_t i = 0; i < CC_VM_FILE_COUNT; i++) {
        paths[i] = blueprint->paths[i];
        names[i] = paths[i].text;
    }
    CC_AUTO_CLOSE int altered = -1;
    return (cc_fault_alter_vm(spec->fault, &vm, paths, &altered, err) &&
            cc_link_launch(link, &vm, names, boot_deadline(spec), started, err)) ||
           blame(spec, "the launcher", "the VM did not start", err);
}

static json_t *describe_protections(const cc_link_started *started) {
    json_t *list = json_array();
    for (int i = 0; i < CC_PROTECTION_COUNT; i++) {
        const cc_protection_state *state = &started->protections[i];
        (void)json_array_append_new(list, json_pack("{s:s, s:b, s:s}", "name",
                                                    cc_protection_name((cc_protection)i), "applied",
                                                    state->applied, "reason", state->reason));
    }
    return list;
}

static bool describe(const cc_spec *spec, const cc_blueprint *blueprint,
                     const cc_link_started *started, const cc_answer *answer, json_t *verdict,
                     json_t **out, cc_error *err) {
    CC_AUTO(cc_buffer) evidence = {0};
    return cc_base64_encode(cc_buffer_bytes(&answer->evidence), &evidence, err) &&
           cc_json_pack(out, err, "{s:b, s:s, s:i, s:i, s:s, s:o, s:O, s:s, s:{s:s, s:o}}",
                        "simulated", cc_tee_is_simulated(spec->tee), "tee", cc_tee_name(spec->tee),
                        "cpus", (int)spec->cpus, "memoryMB", (int)spec->memory_mib, "release",
                        cc_release_name(blueprint->trusted.release), "launchID",
                        cc_json_hex(CC_BYTES_OF(blueprint->launch_id)), "verdict", verdict,
                        "evidence", cc_buffer_text(&evidence), "host", "accel",
                        cc_accel_name(started->accel), "protections",
                        describe_protections(started));
}

bool cc_launch_guest(const cc_broker *broker, const cc_spec *spec, int link, SSL **tls,
                     json_t **attestation, cc_error *err) {
    CC_AUTO(cc_blueprint) blueprint = {0};
    CC_AUTO(cc_link_started) started = {0};
    CC_AUTO(cc_expectation) expected = {0};
    /* The measuring is done while the guest boots. */
    if (!cc_blueprint_make(&blueprint, broker, spec, err) ||
        !boot(spec, &blueprint, link, &started, err) ||
        !cc_launches_issue(broker->state.database, blueprint.host_data_hex, err) ||
        !cc_expectation_make(&expected, broker, spec, &blueprint, err)) {
        return false;
    }
    cc_deadline deadline = boot_deadline(spec);
    CC_AUTO(SSL) *channel = NULL;
    CC_AUTO(cc_answer) answer = {0};
    if (!cc_opening_accept(broker->tls, link, deadline, &channel, err) ||
        !cc_opening_challenge(channel, blueprint.launch_id, deadline, &answer, err)) {
        return blame(spec, "the guest", "attestation failed", err);
    }
    CC_AUTO(json_t) *verdict = NULL;
    if (!cc_fault_alter_answer(spec->fault, broker, &blueprint, &answer, err) ||
        !cc_judge_guest(broker, &expected, &started, &answer, &verdict, err)) {
        return CC_FAIL_CONTEXT(err, "attestation failed");
    }
    if (!cc_opening_start_session(channel, blueprint.disks, boot_deadline(spec), err)) {
        return blame(spec, "the attested guest", "the session did not start", err);
    }
    if (!describe(spec, &blueprint, &started, &answer, verdict, attestation, err)) {
        return false;
    }
    *tls = CC_MOVE(channel);
    return true;
}
