/* A simulated TDX platform and a verifier that trusts it. A test changes a member, then judges. */
#ifndef CC_TESTS_TDX_FIXTURE_H
#define CC_TESTS_TDX_FIXTURE_H

#include "attestation/core/verifier.h"
#include "attestation/simulator/sim_tdx.h"
#include "tests/unit/unit.h"

#define DAY_S ((time_t)86400)
#define ISSUED ((time_t)1798761600) /* 2027-01-01 */
#define CURRENT CC_SIM_TDX_CURRENT_SVN

typedef struct {
    cc_sim_tdx *sim;
    cc_tdx_body body;
    cc_sim_tdx_platform platform;
    cc_sim_tdx_publication publication;
    cc_buffer quote;      /* While empty, each verification makes its own from the above. */
    cc_buffer collateral; /* Likewise. */
    cc_buffer event_log;
    cc_policy *policy;
    time_t at;
    cc_verifier *verifier; /* One for the whole test, so its cache is warm after the first call. */
    cc_verdict *verdict;
} fixture;

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define TDX_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* Fill `quote` or `collateral` now, so that they can be edited or used again. */
void keep_quote(fixture *f);
void keep_collateral(fixture *f);

/* Replaces the member `key` of the kept collateral. Takes `value`; NULL removes the member. */
void set_collateral(fixture *f, const char *key, json_t *value);

/* A new reference to a member of the collateral that `sim` would publish. */
json_t *published(const cc_sim_tdx *sim, const cc_sim_tdx_publication *publication,
                  const char *key);

/* A new policy with the settings of a policy file. */
void use_policy(fixture *f, const char *json);

void expect_accept(fixture *f);
void expect_reject(fixture *f, const char *reason, const char *check, const char *text);

/* About the last verdict. A claim is compared as compact JSON. */
void expect_claim(const fixture *f, const char *name, const char *json);
bool has_warning(const fixture *f, const char *text);

#endif
