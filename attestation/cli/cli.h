/* What the subcommands of cc-verify share. main.c lists them. */
#ifndef CC_ATTESTATION_CLI_H
#define CC_ATTESTATION_CLI_H

#include "attestation/core/verifier.h"

enum {
    CC_EXIT_OK,
    CC_EXIT_REJECTED,
    CC_EXIT_USAGE,
    CC_EXIT_UNREACHABLE
};

/* A subcommand gets its own name as argv[0], and returns the exit status. */
int cc_cli_verify(int argc, char **argv);
int cc_cli_show(int argc, char **argv);
int cc_cli_measure(int argc, char **argv);
int cc_cli_manifest(int argc, char **argv);
int cc_cli_bench(int argc, char **argv);
int cc_cli_fetch(int argc, char **argv);
int cc_cli_receipt(int argc, char **argv);

/* Prints "cc-verify: MESSAGE" to standard error. Returns CC_EXIT_UNREACHABLE for a service that
 * could not be reached, and `status` otherwise. */
int cc_cli_fail(const cc_error *err, int status);

/* cc_cli_fail(), with the status for files that were refused, or else for unreadable ones. */
int cc_cli_fail_on_files(const cc_error *err);

/* Whether an error of loading means a reject, and not wrong usage or an unreadable file. */
bool cc_cli_is_malformed(const cc_error *err);

#define CC_CLI_REPEATS_MAX 64

typedef struct {
    const char *items[CC_CLI_REPEATS_MAX];
    size_t count;
} cc_cli_list;

/* A long option, and the one place that its value goes. */
typedef struct {
    const char *name;
    bool *flag;
    const char **text;
    cc_cli_list *list;
} cc_cli_option;

/* Leaves the operands from argv[optind] on. */
CC_MUST_USE bool cc_cli_scan(int argc, char **argv, const cc_cli_option *rows, size_t count,
                             bool *help, cc_error *err);

/* The command line of `verify`, which `show`, `bench` and `fetch` take too. Strings are argv's. */
typedef struct {
    const char *evidence, *event_log, *policy, *at, *output;
    const char *report_data, *host_data;
    cc_cli_list collateral, roots, measurements, vmpls, tcb_statuses, manifests;
    cc_services_options services;
    bool offline, json, allow_debug, help;
} cc_cli_options;

CC_MUST_USE bool cc_cli_options_parse(int argc, char **argv, cc_cli_options *out, cc_error *err);

/* The lines of --help that describe those options. */
extern const char cc_cli_options_help[];

/* All that the options name, loaded. `CC_AUTO(cc_cli_inputs) inputs = {0};` owns it. */
typedef struct {
    cc_verifier *verifier;
    cc_request *request;
    cc_policy *policy;
    time_t at;
} cc_cli_inputs;

/* Fails with CC_ERR_MALFORMED or CC_ERR_LIMIT only for bad evidence or collateral. */
CC_MUST_USE bool cc_cli_inputs_load(const cc_cli_options *options, cc_cli_inputs *out,
                                    cc_error *err);
void cc_cli_inputs_drop(cc_cli_inputs *inputs);

/* Just the policy and the time. */
CC_MUST_USE bool cc_cli_load_policy(const cc_cli_options *options, cc_cli_inputs *out,
                                    cc_error *err);

/* Just the verifier. The caller frees *out, even after a failure. */
CC_MUST_USE bool cc_cli_load_verifier(const cc_cli_options *options, cc_verifier **out,
                                      cc_error *err);

#endif
