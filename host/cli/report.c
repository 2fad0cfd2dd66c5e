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

static void report_secrets(const json_t *secrets, bool verbose) {
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        const char *name = cc_json_text(secret, "name");
        if (!json_is_true(json_object_get(secret, "released"))) {
            cc_say("%s is a placeholder in the sandbox, which has no network to use it on; store "
                   "it with `cc-sandbox secret set %s --release` to give the value",
                   name, name);
        } else if (verbose) {
            cc_say("released the secret %s", name);
        }
    }
}

void cc_report_sandbox(const json_t *handle, const json_t *attestation, bool verbose) {
    if (verbose) {
        report_checks(attestation);
        report_protections(json_object_get(attestation, "host"));
    }
    const json_t *warnings = json_object_get(json_object_get(attestation, "verdict"), "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        cc_say("warning: %s", json_string_value(json_array_get(warnings, i)));
    }
    report_secrets(json_object_get(json_object_get(handle, "cc"), "secrets"), verbose);
}
