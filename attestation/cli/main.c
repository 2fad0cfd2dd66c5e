#include <stdio.h>
#include <string.h>

#include "attestation/cli/cli.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"verify", cc_cli_verify, "check evidence; the default, so the word may be left out"},
    {"show", cc_cli_show, "decode evidence without judging it"},
    {"measure", cc_cli_measure, "compute from a guest's files what its evidence will say"},
    {"manifest", cc_cli_manifest, "write or check the manifest of a release"},
    {"fetch", cc_cli_fetch, "save the collateral that evidence needs, for use offline"},
    {"receipt", cc_cli_receipt, "check a sandbox's signed receipt offline, and show its timeline"},
    {"bench", cc_cli_bench, "time a verification beside its bare signature checks"},
};

int cc_cli_fail(const cc_error *err, int status) {
    fprintf(stderr, "cc-verify: %s\n", err->message);
    return err->code == CC_ERR_UNAVAILABLE ? CC_EXIT_UNREACHABLE : status;
}

bool cc_cli_is_malformed(const cc_error *err) {
    return err->code == CC_ERR_MALFORMED || err->code == CC_ERR_LIMIT;
}

int cc_cli_fail_on_files(const cc_error *err) {
    bool refused = err->code == CC_ERR_UNTRUSTED || cc_cli_is_malformed(err);
    return cc_cli_fail(err, refused ? CC_EXIT_REJECTED : CC_EXIT_USAGE);
}

static int print_help(void) {
    printf("Usage: cc-verify [COMMAND] EVIDENCE [OPTION]...\n"
           "Checks attestation evidence: AMD SEV-SNP, Intel TDX, Azure confidential VMs,\n"
           "AWS Nitro Enclaves and NVIDIA GPUs.\n\nCommands, each with its own --help:\n");
    for (size_t i = 0; i < CC_COUNT(commands); i++) {
        printf("  %-10s%s\n", commands[i].name, commands[i].summary);
    }
    printf("\n%s\nExample:\n  cc-verify report.bin --collateral certs/ --offline\n",
           cc_cli_options_help);
    return CC_EXIT_OK;
}

static int run(int argc, char **argv) {
    const char *first = argc > 1 ? argv[1] : "";
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        return print_help();
    }
    if (strcmp(first, "--version") == 0) {
        printf("cc-verify %s\n", CC_VERSION);
        return CC_EXIT_OK;
    }
    for (size_t i = 0; i < CC_COUNT(commands); i++) {
        if (strcmp(first, commands[i].name) == 0) {
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    return cc_cli_verify(argc, argv);
}

int main(int argc, char **argv) {
    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cc_error err;
        cc_error_set_errno(&err, "cannot write the output");
        return cc_cli_fail(&err, status == CC_EXIT_OK ? CC_EXIT_USAGE : status);
    }
    return status;
}
