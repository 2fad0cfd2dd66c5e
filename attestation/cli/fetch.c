/* `cc-verify fetch`: a verification that saves each reply of the services that it used. */
#include <stdio.h>

#include "attestation/cli/cli.h"
#include "attestation/core/verdict.h"
#include "common/file.h"

static const char usage[] =
    "Usage: cc-verify fetch EVIDENCE --output DIR [OPTION]...\n"
    "Saves in DIR the collateral that the evidence needs and does not come with, once it has been\n"
    "verified, for use offline. Several runs may share a DIR.\n";

static const char example[] = "Example:\n"
                              "  cc-verify fetch quote.bin --output bundle\n"
                              "  cc-verify quote.bin --collateral bundle --offline\n";

/* A verdict has claims once all the collateral has vouched for the evidence. */
static int conclude(const cc_verdict *verdict, const char *folder, const cc_error *refusal) {
    if (json_object_size(verdict->claims) == 0) {
        return cc_cli_fail(refusal, CC_EXIT_REJECTED);
    }
    const char *warning = NULL;
    for (size_t i = 0; (warning = cc_verdict_warning(verdict, i)) != NULL; i++) {
        fprintf(stderr, "cc-verify: warning: %s\n", warning);
    }
    if (!cc_verdict_accepted(verdict)) {
        fprintf(stderr, "cc-verify: warning: verify would refuse this evidence: %s\n",
                cc_verdict_message(verdict));
    }
    printf("The collateral for this %s%s evidence is in %s\n",
           cc_verdict_simulated(verdict) ? "simulated " : "", cc_verdict_kind(verdict), folder);
    return CC_EXIT_OK;
}

static bool prepare(cc_cli_options *options, cc_error *err) {
    if (options->output == NULL || options->output[0] == '\0') {
        return CC_FAIL(err, CC_ERR_USAGE, "fetch needs --output DIR; see --help");
    }
    if (options->json) {
        return CC_FAIL(err, CC_ERR_USAGE, "fetch has no --json: its exit status is the result");
    }
    if (options->offline && options->services.cache_dir == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "fetch --offline needs a --cache-dir to copy from");
    }
    options->services.bundle_dir = options->output;
    return cc_folder_make(options->output, 0755, err);
}

int cc_cli_fetch(int argc, char **argv) {
    cc_error err;
    cc_cli_options options;
    if (!cc_cli_options_parse(argc, argv, &options, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (options.help) {
        printf("%s%s\n%s", usage, cc_cli_options_help, example);
        return CC_EXIT_OK;
    }
    CC_AUTO(cc_cli_inputs) in = {0};
    if (!prepare(&options, &err) || !cc_cli_inputs_load(&options, &in, &err)) {
        return cc_cli_fail(&err, cc_cli_is_malformed(&err) ? CC_EXIT_REJECTED : CC_EXIT_USAGE);
    }
    CC_AUTO(cc_verdict) *verdict = NULL;
    if (!cc_verify(in.verifier, in.request, in.policy, in.at, &verdict, &err) &&
        (verdict == NULL || err.code == CC_ERR_UNAVAILABLE)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    return conclude(verdict, options.output, &err);
}
