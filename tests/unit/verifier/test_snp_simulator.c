/* The development PKI on disk. test_snp.c covers the evidence. */
#include <pthread.h>
#include <sys/stat.h>

#include "attestation/simulator/snp.h"
#include "common/file.h"
#include "tests/unit/unit.h"

#define RACERS 4

static cc_error err;
static char scratch[] = "/tmp/cc-snp-simulator-XXXXXX";
static cc_path folder;

/* Appends what tells one PKI from another. */
static void *open_and_describe(void *description) {
    cc_error own;
    CC_AUTO(cc_sim_snp) *sim = NULL;
    if (!cc_sim_snp_open(folder.text, CC_SNP_MILAN, &sim, &own)) {
        return NULL;
    }
    cc_snp_report report = cc_sim_snp_report(sim);
    return cc_sim_snp_root(sim, description, &own) &&
                   cc_sim_snp_leaf(sim, &report, description, &own) &&
                   cc_buffer_append(description, CC_BYTES_OF(report.chip_id), &own)
               ? description
               : NULL;
}

static void racers_get_one_private_pki_and_damage_is_reported(void **state) {
    (void)state;
    assert_non_null(mkdtemp(scratch));
    cc_path file;
    ASSERT_OK(cc_path_format(&folder, &err, "%s/not/yet/made", scratch) &&
              cc_path_format(&file, &err, "%s/snp-Milan.pki", folder.text));
    pthread_t threads[RACERS];
    cc_buffer seen[RACERS] = {0};
    for (size_t i = 0; i < RACERS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, open_and_describe, &seen[i]), 0);
    }
    for (size_t i = 0; i < RACERS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    }
    CC_AUTO(cc_buffer) later = {0};
    assert_non_null(open_and_describe(&later));
    for (size_t i = 0; i < RACERS; i++) {
        assert_true(cc_bytes_equal(cc_buffer_bytes(&seen[i]), cc_buffer_bytes(&later)));
        cc_buffer_drop(&seen[i]);
    }
    struct stat status;
    assert_int_equal(stat(file.text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);

    cc_sim_snp *sim = NULL;
    assert_int_equal(truncate(file.text, status.st_size / 2), 0);
    ASSERT_FAILS(cc_sim_snp_open(folder.text, CC_SNP_MILAN, &sim, &err), CC_ERR_MALFORMED,
                 "remove it");
    ASSERT_OK(cc_folder_remove(scratch, &err));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(racers_get_one_private_pki_and_damage_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
