/* The cost of a verification beside its floor: the same signature checks, by OpenSSL alone.
 * The four are timed in turn, on the thread's CPU clock, so a busy machine slows all alike. */
#include <stdio.h>

#include "attestation/cli/cli.h"
#include "attestation/core/folder.h"

#define ROUNDS 201

enum {
    COLD,
    COLD_FLOOR,
    WARM,
    WARM_FLOOR,
    FIGURE_COUNT
};

/* Files are read once, before the clock starts: the floor has no I/O either. */
typedef struct {
    cc_cli_options options; /* Without its collateral. */
    cc_cli_inputs inputs;   /* The verifier is the warm one; the request has no collateral. */
    cc_buffer collateral;   /* Each file's contents, after its 32-bit length. */
    cc_signature_log *cold_log;
    cc_signature_log *warm_log;
    const char *kind;
    bool simulated;
} bench;

static void bench_drop(bench *b) {
    cc_cli_inputs_drop(&b->inputs);
    cc_buffer_drop(&b->collateral);
    cc_signature_log_free(b->cold_log);
    cc_signature_log_free(b->warm_log);
}

static bool keep_collateral(void *context, cc_bytes contents, cc_error *err) {
    bench *b = context;
    return cc_verifier_add_collateral(b->inputs.verifier, contents.data, contents.len, err) &&
           cc_buffer_append_le(&b->collateral, 4, contents.len, err) &&
           cc_buffer_append(&b->collateral, contents, err);
}

static bool load(bench *b, const cc_cli_options *options, cc_error *err) {
    cc_cli_options bare = *options;
    bare.collateral.count = 0;
    if (!cc_cli_inputs_load(&bare, &b->inputs, err)) {
        return false;
    }
    b->options = bare;
    /* A folder's own collateral is timed as if it were given, so that no fetch is. */
    cc_pool_free(CC_MOVE(b->inputs.request->enclosed));
    cc_collateral_walk walk = {keep_collateral, b};
    bool ok = cc_pool_new(&b->inputs.request->enclosed, err) &&
              cc_collateral_walk_evidence(&walk, options->evidence, err);
    for (size_t i = 0; ok && i < options->collateral.count; i++) {
        ok = cc_collateral_walk_path(&walk, options->collateral.items[i], err);
    }
    return ok && cc_signature_log_new(&b->cold_log, err) && cc_signature_log_new(&b->warm_log, err);
}

static bool verify_once(bench *b, const cc_verifier *verifier, cc_signature_log *log,
                        cc_error *err) {
    CC_AUTO(cc_verdict) *verdict = NULL;
    const cc_cli_inputs *in = &b->inputs;
    if (!cc_verify_logged(verifier, in->request, in->policy, in->at, log, &verdict, err)) {
        return CC_FAIL_CONTEXT(err, "only evidence that is accepted can be timed");
    }
    b->kind = cc_verdict_kind(verdict);
    b->simulated = cc_verdict_simulated(verdict);
    return true;
}

/* A new verifier, which decodes and parses all of the collateral again. */
static bool verify_cold(bench *b, cc_error *err) {
    CC_AUTO(cc_verifier) *verifier = NULL;
    bool ok = cc_cli_load_verifier(&b->options, &verifier, err);
    for (cc_bytes files = cc_buffer_bytes(&b->collateral), file; ok && files.len > 0;) {
        ok = cc_read_sized32(&files, "a file", &file, err) &&
             cc_verifier_add_collateral(verifier, file.data, file.len, err);
    }
    return ok && verify_once(b, verifier, NULL, err);
}

static bool run_figure(bench *b, int figure, cc_error *err) {
    switch (figure) {
    case COLD:
        return verify_cold(b, err);
    case WARM:
        return verify_once(b, b->inputs.verifier, NULL, err);
    default:
        return cc_signature_log_replay(figure == COLD_FLOOR ? b->cold_log : b->warm_log, err);
    }
}

static double cpu_time_ms(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool measure(bench *b, double medians_ms[FIGURE_COUNT], cc_error *err) {
    double times_ms[FIGURE_COUNT][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int figure = 0; figure < FIGURE_COUNT; figure++) {
            /* Else the floor alone would find the processor's caches primed, by the run before. */
            if (figure >= WARM && !run_figure(b, figure, err)) {
                return false;
            }
            double start_ms = cpu_time_ms();
            if (!run_figure(b, figure, err)) {
                return false;
            }
            times_ms[figure][round] = cpu_time_ms() - start_ms;
        }
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        qsort(times_ms[figure], ROUNDS, sizeof(double), compare_times);
        medians_ms[figure] = times_ms[figure][ROUNDS / 2];
    }
    return true;
}

static void print_figures(const bench *b, const double ms[FIGURE_COUNT]) {
    size_t cold_checks = cc_signature_log_count(b->cold_log);
    size_t warm_checks = cc_signature_log_count(b->warm_log);
    if (b->options.json) {
        printf("{\"kind\": \"%s\", \"simulated\": %s, \"cold_ms\": %.4f, \"cold_floor_ms\": %.4f, "
               "\"warm_ms\": %.4f, \"warm_floor_ms\": %.4f, \"cold_signatures\": %zu, "
               "\"warm_signatures\": %zu, \"rounds\": %d}\n",
               b->kind, b->simulated ? "true" : "false", ms[COLD], ms[COLD_FLOOR], ms[WARM],
               ms[WARM_FLOOR], cold_checks, warm_checks, ROUNDS);
        return;
    }
    printf("%s evidence%s, median CPU time of %d rounds\n", b->kind,
           b->simulated ? " (simulated)" : "", ROUNDS);
    printf("%-16s%10s%10s%7s%12s\n", "", "ms", "floor ms", "ratio", "signatures");
    printf("%-16s%10.3f%10.3f%7.2f%12zu\n", "nothing cached", ms[COLD], ms[COLD_FLOOR],
           ms[COLD] / ms[COLD_FLOOR], cold_checks);
    printf("%-16s%10.3f%10.3f%7.2f%12zu\n", "known platform", ms[WARM], ms[WARM_FLOOR],
           ms[WARM] / ms[WARM_FLOOR], warm_checks);
}

int cc_cli_bench(int argc, char **argv) {
    cc_error err;
    cc_cli_options options;
    if (!cc_cli_options_parse(argc, argv, &options, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (options.help) {
        printf("Usage: cc-verify bench EVIDENCE [OPTION]...\n"
               "Times a verification with nothing cached and on a known platform, each beside\n"
               "the same signature checks made by OpenSSL alone.\n%s\nExample:\n"
               "  cc-verify bench report.bin --collateral certs/ --offline\n",
               cc_cli_options_help);
        return CC_EXIT_OK;
    }
    CC_AUTO(bench) b = {0};
    if (!load(&b, &options, &err)) {
        return cc_cli_fail_on_files(&err);
    }
    double ms[FIGURE_COUNT];
    if (!verify_once(&b, b.inputs.verifier, b.cold_log, &err) ||
        !verify_once(&b, b.inputs.verifier, b.warm_log, &err) || !measure(&b, ms, &err)) {
        return cc_cli_fail(&err, CC_EXIT_REJECTED);
    }
    print_figures(&b, ms);
    return CC_EXIT_OK;
}
