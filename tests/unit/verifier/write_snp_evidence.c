/* Usage: write-snp-evidence FOLDER
 * Writes the evidence and collateral of a new simulated Genoa, for tests of real programs. */
#include <stdio.h>

#include "attestation/simulator/snp.h"
#include "common/file.h"

/* Writes what `contents` holds, and empties it. */
static bool save(const char *folder, const char *name, cc_buffer *contents, cc_error *err) {
    CC_AUTO(cc_buffer) bytes = cc_buffer_move(contents);
    cc_path path;
    return cc_path_format(&path, err, "%s/%s", folder, name) &&
           cc_file_replace(path.text, cc_buffer_bytes(&bytes), 0644, err);
}

static bool write_all(const char *to, cc_error *err) {
    CC_AUTO(cc_sim_snp) *sim = NULL;
    if (!cc_sim_snp_open(NULL, CC_SNP_GENOA, &sim, err)) {
        return false;
    }
    cc_snp_report report = cc_sim_snp_report(sim);
    for (uint8_t i = 0; i < 32; i++) {
        report.measurement[i] = i;
        report.report_data[i] = 0x40 + i;
        report.host_data[i] = 0x80 + i;
    }
    cc_snp_report old = report;
    old.version = 2;
    CC_AUTO(cc_buffer) b = {0};
    return cc_sim_snp_sign(sim, &report, &b, err) && save(to, "report.bin", &b, err) &&
           cc_sim_snp_sign(sim, &old, &b, err) && save(to, "report-v2.bin", &b, err) &&
           cc_sim_snp_table(sim, &report, false, &b, err) && save(to, "table.bin", &b, err) &&
           cc_sim_snp_leaf(sim, &report, &b, err) && save(to, "vcek.der", &b, err) &&
           cc_sim_snp_chain(sim, false, &b, err) && save(to, "chain.pem", &b, err) &&
           cc_sim_snp_root(sim, &b, err) && save(to, "root.pem", &b, err) &&
           cc_sim_snp_crl(sim, false, 0, &b, err) && save(to, "crl.der", &b, err) &&
           cc_sim_snp_crl(sim, true, 0, &b, err) && save(to, "crl-revoking.der", &b, err);
}

int main(int argc, char **argv) {
    cc_error err = {.message = "usage: write-snp-evidence FOLDER"};
    if (argc != 2 || !write_all(argv[1], &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    return 0;
}
