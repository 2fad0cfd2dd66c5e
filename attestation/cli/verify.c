#include <stdio.h>

#include "attestation/cli/cli.h"
#include "attestation/core/verdict.h"
#include "attestation/release/identify.h"

static void print_checklist(const cc_verdict *verdict) {
    static const char *const marks[] = {
        [CC_CHECK_FAILED] = "FAIL",
        [CC_CHECK_PASSED] = "ok",
        [CC_CHECK_SKIPPED] = "--",
    };
    if (cc_verdict_kind(verdict) != NULL) {
        printf("%s evidence%s\n", cc_verdict_kind(verdict),
               cc_verdict_simulated(verdict) ? " (simulated)" : "");
    }
    const cc_check *check = NULL;
    for (size_t i = 0; (check = cc_verdict_check(verdict, i)) != NULL; i++) {
        /* What a failed check found is the message, below. */
        if (check->result == CC_CHECK_FAILED) {
            printf("  %-4s  %s\n", marks[check->result], check->name);
        } else {
            printf("  %-4s  %-12s  %s\n", marks[check->result], check->name, check->detail);
        }
    }
    const char *warning = NULL;
    for (size_t i = 0; (warning = cc_verdict_warning(verdict, i)) != NULL; i++) {
        printf("warning: %s\n", warning);
    }
    if (cc_verdict_accepted(verdict)) {
        printf("ACCEPT: %s\n", cc_verdict_message(verdict));
    } else {
        printf("REJECT (%s): %s\n", cc_verdict_reason(verdict), cc_verdict_message(verdict));
    }
}

static int report(const cc_verdict *verdict, bool as_json, int status) {
    if (!as_json) {
        print_checklist(verdict);
        return status;
    }
    cc_error err;
    CC_AUTO_FREE char *json = NULL;
    if (!cc_verdict_json(verdict, &json, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    puts(json);
    return status;
}

int cc_cli_verify(int argc, char **argv) {
    cc_error err;
    cc_cli_options options;
    if (!cc_cli_options_parse(argc, argv, &options, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (options.help) {
        printf("Usage: cc-verify [verify] EVIDENCE [OPTION]...\n%s\nExample:\n"
               "  cc-verify report.bin --measurement \"$DIGEST\" --report-data \"$NONCE\"\n",
               cc_cli_options_help);
        return CC_EXIT_OK;
    }
    CC_AUTO(cc_release_set) releases = {0};
    if (!cc_release_set_load(options.manifests.items, options.manifests.count, &releases, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    CC_AUTO(cc_cli_inputs) in = {0};
    CC_AUTO(cc_verdict) *verdict = NULL;
    if (!cc_cli_inputs_load(&options, &in, &err)) {
        return cc_cli_is_malformed(&err) && cc_verdict_new_malformed(err.message, &verdict, &err)
                   ? report(verdict, options.json, CC_EXIT_REJECTED)
                   : cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (cc_release_set_verify(&releases, in.verifier, in.request, in.policy, in.at, &verdict,
                              &err)) {
        return report(verdict, options.json, CC_EXIT_OK);
    }
    if (verdict == NULL) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    return report(verdict, options.json,
                  err.code == CC_ERR_UNAVAILABLE ? CC_EXIT_UNREACHABLE : CC_EXIT_REJECTED);
}
