/* sim-evidence PLATFORM KEYS OUT REPORT_DATA AGE_MINUTES REVOKE EVALUATION
 *
 * Writes simulated evidence and all of its collateral into the folder OUT. PLATFORM is Milan,
 * Genoa, Turin or tdx. What can expire does so 30 days after it was issued, AGE_MINUTES ago.
 * REVOKE is 1 to revoke the ASK or the PCK. EVALUATION is Intel's TCB evaluation number, or 0 for
 * the simulator's own. */
#include <stdio.h>
#include <string.h>

#include "attestation/simulator/sim_tdx.h"
#include "attestation/simulator/snp.h"
#include "common/file.h"
#include "common/text.h"

#define LIFETIME_S (30 * 86400)

typedef struct {
    const char *keys, *folder;
    uint8_t report_data[64];
    uint64_t age_minutes, revoke, evaluation;
} order;

static time_t issued_at(const order *wanted) {
    return time(NULL) - (time_t)wanted->age_minutes * 60;
}

/* Empties `contents` for the next file. */
static bool save(const order *wanted, const char *name, cc_buffer *contents, cc_error *err) {
    CC_AUTO(cc_buffer) taken = cc_buffer_move(contents);
    cc_path path;
    return cc_path_format(&path, err, "%s/%s", wanted->folder, name) &&
           cc_file_replace(path.text, cc_buffer_bytes(&taken), 0600, err);
}

static bool write_snp(const order *wanted, cc_snp_product product, cc_error *err) {
    CC_AUTO(cc_sim_snp) *sim = NULL;
    if (!cc_sim_snp_open(wanted->keys, product, &sim, err)) {
        return false;
    }
    cc_snp_report report = cc_sim_snp_report(sim);
    memcpy(report.report_data, wanted->report_data, sizeof report.report_data);
    CC_AUTO(cc_buffer) out = {0};
    return cc_sim_snp_sign(sim, &report, &out, err) && save(wanted, "evidence.bin", &out, err) &&
           cc_sim_snp_root(sim, &out, err) && save(wanted, "root.pem", &out, err) &&
           cc_sim_snp_leaf(sim, &report, &out, err) && save(wanted, "vcek.der", &out, err) &&
           cc_sim_snp_chain(sim, false, &out, err) && save(wanted, "chain.pem", &out, err) &&
           cc_sim_snp_crl(sim, wanted->revoke, issued_at(wanted) + LIFETIME_S, &out, err) &&
           save(wanted, "crl.der", &out, err);
}

static bool write_tdx(const order *wanted, cc_error *err) {
    CC_AUTO(cc_sim_tdx) *sim = NULL;
    cc_tdx_body body = cc_sim_tdx_default_body();
    memcpy(body.report_data, wanted->report_data, sizeof body.report_data);
    cc_sim_tdx_publication publication = {.revoke_pck = wanted->revoke,
                                          .evaluation_number = (unsigned)wanted->evaluation,
                                          .issued_at = issued_at(wanted)};
    uint8_t tdreport[CC_SIM_TDX_REPORT_SIZE];
    CC_AUTO(cc_buffer) out = {0};
    return cc_sim_tdx_open(wanted->keys, &sim, err) &&
           cc_sim_tdx_quote(sim, NULL, &body, &out, err) &&
           save(wanted, "evidence.bin", &out, err) && cc_sim_tdx_report(&body, tdreport, err) &&
           cc_buffer_append(&out, CC_BYTES_OF(tdreport), err) &&
           save(wanted, "tdreport.bin", &out, err) && cc_sim_tdx_root(sim, &out, err) &&
           save(wanted, "root.pem", &out, err) &&
           cc_sim_tdx_collateral(sim, &publication, &out, err) &&
           save(wanted, "collateral.json", &out, err);
}

static bool run(int argc, char **argv, cc_error *err) {
    if (argc != 8) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected seven arguments");
    }
    order wanted = {.keys = argv[2], .folder = argv[3]};
    if (!cc_hex_decode_exact(argv[4], "REPORT_DATA", 64, wanted.report_data, err) ||
        !cc_number_parse(argv[5], "AGE_MINUTES", 0, 100000, &wanted.age_minutes, err) ||
        !cc_number_parse(argv[6], "REVOKE", 0, 1, &wanted.revoke, err) ||
        !cc_number_parse(argv[7], "EVALUATION", 0, 100000, &wanted.evaluation, err)) {
        return false;
    }
    for (cc_snp_product product = 0; product < CC_SNP_PRODUCT_COUNT; product++) {
        if (strcmp(argv[1], cc_snp_product_name(product)) == 0) {
            return write_snp(&wanted, product, err);
        }
    }
    return strcmp(argv[1], "tdx") == 0 ? write_tdx(&wanted, err)
                                       : CC_FAIL(err, CC_ERR_USAGE, "unknown platform");
}

int main(int argc, char **argv) {
    cc_error err;
    if (!run(argc, argv, &err)) {
        fprintf(stderr, "sim-evidence: %s\n", err.message);
        return 1;
    }
    return 0;
}
