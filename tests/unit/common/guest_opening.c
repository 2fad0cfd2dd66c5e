/* The guest's check of its broker, outside a VM: this file stands in for the report device. */
#include "attestation/collect/collect.h"
#include "guest-init/log.h"
#include "guest-init/opening.h"
#include "tests/unit/common/ends.h"

static cc_error err;
static cc_launch_binding launched_with;
static unsigned reports;

bool cc_collect_detect(const cc_collect_options *options, cc_collect_tee *out, cc_error *error) {
    (void)options, (void)error;
    *out = launched_with.tee;
    return true;
}

bool cc_collect_evidence(const cc_collect_options *options,
                         const uint8_t report_data[CC_COLLECT_DATA_SIZE], cc_collected *out,
                         cc_error *error) {
    (void)options;
    reports++;
    return cc_buffer_append(&out->bytes, (cc_bytes){report_data, CC_COLLECT_DATA_SIZE}, error);
}

bool cc_collect_binding(const cc_collect_options *options, const cc_collected *evidence,
                        cc_launch_binding *out, cc_error *error) {
    (void)options, (void)evidence, (void)error;
    *out = launched_with;
    return true;
}

void cc_collected_drop(cc_collected *evidence) {
    cc_buffer_drop(&evidence->bytes);
}

const char *cc_collect_tee_name(cc_collect_tee tee) {
    (void)tee;
    return "";
}

const char *cc_collect_interface_name(cc_collect_interface interface) {
    (void)interface;
    return "";
}

void cc_guest_log(const char *format, ...) {
    (void)format;
}

typedef enum {
    ITS_OWN,
    ANOTHER_LAUNCH,
    ANOTHER_DEPLOYMENT
} caller;

/* Launches a guest for one broker, and has `who` challenge it. */
static bool open_to(caller who, cc_collect_tee tee, bool (*opening)(SSL *, cc_peer *, cc_error *)) {
    CC_AUTO(end) broker = {0};
    CC_AUTO(end) guest = {0};
    CC_AUTO(cc_buffer) asked = {0};
    cc_peer peer;
    cc_challenge challenge = {0};
    make_ends(&broker, &guest, &peer.ca);
    connect_ends(&broker, &guest);
    peer.ca.bytes[0] ^= who == ANOTHER_DEPLOYMENT;
    reports = 0;
    launched_with.tee = tee;
    launched_with.len = tee == CC_COLLECT_SNP ? CC_BINDING_SNP_SIZE : CC_BINDING_TDX_SIZE;
    ASSERT_OK(cc_binding_of_launch(&peer.ca, challenge.launch_id, launched_with.len,
                                   launched_with.bytes, &err));
    challenge.launch_id[0] = who == ANOTHER_LAUNCH;
    ASSERT_OK(
        cc_challenge_append(&challenge, &asked, &err) &&
        cc_tls_send(broker.tls, CC_OPENING_CHALLENGE, cc_buffer_bytes(&asked), CC_NEVER, &err) &&
        cc_tls_send(broker.tls, CC_OPENING_CONTINUE, (cc_bytes){0}, CC_NEVER, &err));
    return opening(guest.tls, &peer, &err);
}

static void it_answers_only_the_broker_that_its_launch_names(void **state) {
    (void)state;
    for (cc_collect_tee tee = CC_COLLECT_SNP; tee <= CC_COLLECT_TDX; tee++) {
        const char *field = tee == CC_COLLECT_SNP ? "HOST_DATA" : "MRCONFIGID";
        ASSERT_OK(open_to(ITS_OWN, tee, cc_opening_attest));
        ASSERT_FAILS(open_to(ANOTHER_LAUNCH, tee, cc_opening_attest), CC_ERR_UNTRUSTED, field);
        ASSERT_FAILS(open_to(ANOTHER_DEPLOYMENT, tee, cc_opening_attest), CC_ERR_UNTRUSTED, field);
    }
}

static void later_no_stranger_makes_it_ask_for_a_report(void **state) {
    (void)state;
    ASSERT_OK(open_to(ITS_OWN, CC_COLLECT_SNP, cc_opening_repeat));
    assert_int_equal(reports, 1);
    ASSERT_FAILS(open_to(ANOTHER_DEPLOYMENT, CC_COLLECT_SNP, cc_opening_repeat), CC_ERR_UNTRUSTED,
                 "another deployment");
    assert_int_equal(reports, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_answers_only_the_broker_that_its_launch_names),
        cmocka_unit_test(later_no_stranger_makes_it_ask_for_a_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
