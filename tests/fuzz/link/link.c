/* Every message of the link. What decodes must encode, and decode again. */
#include "host/link/messages.h"
#include "tests/fuzz/fuzz.h"

static void require(bool holds) {
    if (!holds) {
        abort();
    }
}

static void try_launch(cc_bytes payload) {
    CC_AUTO(json_t) *json = NULL;
    CC_AUTO(cc_buffer) text = {0};
    cc_vm vm;
    cc_error err;
    require(!cc_link_decode_launch(payload, &vm, &err) ||
            (cc_link_encode_launch(&vm, &json, &err) && cc_json_dump(json, 0, &text, &err) &&
             cc_link_decode_launch(cc_buffer_bytes(&text), &vm, &err)));
}

static void try_started(cc_bytes payload, cc_tee tee) {
    CC_AUTO(json_t) *json = NULL;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_link_started) first = {0};
    CC_AUTO(cc_link_started) second = {0};
    cc_error err;
    require(!cc_link_decode_started(payload, tee, &first, &err) ||
            (cc_link_encode_started(&first, &json, &err) && cc_json_dump(json, 0, &text, &err) &&
             cc_link_decode_started(cc_buffer_bytes(&text), tee, &second, &err)));
    require(cc_tee_is_simulated(tee) || first.root.len == 0);
}

static void try_lease(cc_bytes payload) {
    CC_AUTO(json_t) *json = NULL;
    CC_AUTO(cc_buffer) text = {0};
    cc_lease lease;
    cc_error err;
    require(!cc_lease_decode(payload, &lease, &err) ||
            (lease.seconds > 0 && (lease.address.text[0] == '/' || lease.brokers.count > 0) &&
             cc_lease_encode(&lease, &json, &err) && cc_json_dump(json, 0, &text, &err) &&
             cc_lease_decode(cc_buffer_bytes(&text), &lease, &err)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_bytes payload = {data, size};
    try_launch(payload);
    try_started(payload, CC_TEE_SNP);
    try_started(payload, CC_TEE_SIM);
    cc_error err;
    try_lease(payload);
    (void)!cc_lease_decode_hello(payload, &(cc_link_hello){0}, &err);
    cc_link_decode_error(payload, &err);
    for (const char *text = err.message; *text != '\0'; text++) {
        require((uint8_t)*text >= ' ');
    }
    return 0;
}
