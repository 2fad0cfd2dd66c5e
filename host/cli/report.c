#include "host/cli/report.h"

#include <string.h>

#include "host/cli/cli.h"

const char *cc_report_measurement(const json_t *attestation) {
    const json_t *claims = json_object_get(json_object_get(attestation, "verdict"), "claims");
    return cc_json_text(claims, json_object_get(claims, "mr_td") != NULL ? "mr_td" : "measurement");
}

static void report_checks(const json_t *attestation) {
    const json_t *verdict = json_object_get(attestation, "verdict");
    const json_t *checks = json_object_get(verdict, "checks");
    cc_say("attested a guest of release %s on %s", cc_json_text(attestation, "release"),
           cc_json_text(attestation, "tee"));
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        cc_say("  %-4s %-12s %s", cc_json_text(check, "result"), cc_json_text(check, "name"),
               cc_json_text(check, "detail"));
    }
    cc_say("the host data names this broker and a launch id that no other guest has used");
    cc_say("the report data names this TLS connection and the broker's fresh nonce");
    cc_say("measurement %s", cc_report_measurement(attestation));
}

static void report_protections(const json_t *host) {
    const json_t *protections = json_object_get(host, "protections");
    for (size_t i = 0; i < json_array_size(protections); i++) {
        const json_t *protection = json_array_get(protections, i);
        if (!json_is_true(json_object_get(protection, "applied"))) {
            cc_say("the host confines QEMU without %s: %s", cc_json_text(protection, "name"),
                   cc_json_text(protection, "reason"));
        }
    }
}

static void report_secrets(const json_t *secrets) {
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        cc_say(json_is_true(json_object_get(secret, "released"))
                   ? "released the secret %s"
                   : "%s is a placeholder in the sandbox",
               cc_json_text(secret, "name"));
    }
}

void cc_report_simulated(void) {
    cc_say("the TEE is simulated: the host can read this sandbox and its secrets");
}

bool cc_report_session(const cc_session *session, const json_t *request, bool verbose,
                       cc_error *err) {
    const json_t *own = json_object_get(session->handle, "cc");
    if (json_is_true(json_object_get(own, "simulated")) &&
        json_object_get(json_object_get(request, "cc"), "tee") == NULL) {
        cc_report_simulated();
    }
    CC_AUTO(json_t) *attestation = NULL;
    if (!cc_session_attestation(session, &attestation, err)) {
        return false;
    }
    if (verbose) {
        report_checks(attestation);
        report_protections(json_object_get(attestation, "host"));
        report_secrets(json_object_get(own, "secrets"));
    }
    const json_t *warnings = json_object_get(json_object_get(attestation, "verdict"), "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        cc_say("warning: %s", json_string_value(json_array_get(warnings, i)));
    }
    return true;
}
