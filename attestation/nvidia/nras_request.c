#include "attestation/nvidia/nras_request.h"

#include <openssl/pem.h>
#include <string.h>

#include "attestation/services/services.h"
#include "common/base64.h"
#include "common/json_match.h"
#include "common/text.h"

/* NRAS dates a token by its own clock, and after we have read ours. */
#define SKEW_S 300

static const char *architecture_of(const cc_gpu_device *device) {
    return strncmp(device->chip, "GH", 2) == 0   ? "HOPPER"
           : strncmp(device->chip, "GB", 2) == 0 ? "BLACKWELL"
                                                 : NULL;
}

static bool append_chain_base64(const cc_chain *chain, cc_buffer *out, cc_error *err) {
    CC_AUTO(BIO) *pem = BIO_new(BIO_s_mem());
    for (size_t i = 0; i < chain->count; i++) {
        const cc_buffer *der = &chain->certs[i]->der;
        if (pem == NULL ||
            PEM_write_bio(pem, PEM_STRING_X509, "", der->data, (long)der->len) <= 0) {
            return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot write a certificate");
        }
    }
    uint8_t *text = NULL;
    long len = BIO_get_mem_data(pem, &text);
    return cc_base64_encode((cc_bytes){text, (size_t)len}, out, err);
}

static bool append_entry(json_t *list, const cc_gpu_device *device, cc_error *err) {
    CC_AUTO(cc_buffer) report = {0};
    CC_AUTO(cc_buffer) chain = {0};
    CC_AUTO(json_t) *entry = NULL;
    return cc_base64_encode(device->report->whole, &report, err) &&
           append_chain_base64(&device->chain, &chain, err) &&
           cc_json_pack(&entry, err, "{s:s, s:s}", "evidence", cc_buffer_text(&report),
                        "certificate", cc_buffer_text(&chain)) &&
           (json_array_append(list, entry) == 0 || CC_FAIL_MEMORY(err));
}

/* The body of "Attest GPU V4". Versioned opaque data needs claims version 4.0. */
static bool write_request(const cc_gpu_device *devices, size_t count, cc_buffer *out,
                          cc_error *err) {
    const char *architecture = architecture_of(&devices[0]);
    if (architecture == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "only Hopper and Blackwell can be sent to NRAS, not %s", devices[0].chip);
    }
    CC_AUTO(json_t) *list = json_array();
    bool versioned = false;
    for (size_t i = 0; i < count; i++) {
        versioned = versioned || devices[i].report->versioned_opaque_data;
        if (!append_entry(list, &devices[i], err)) {
            return false;
        }
    }
    CC_AUTO(json_t) *request = NULL;
    return cc_json_pack(&request, err, "{s:o, s:s, s:s, s:O}", "nonce",
                        cc_json_hex(devices[0].report->nonce), "arch", architecture,
                        "claims_version", versioned ? "4.0" : "3.0", "evidence_list", list) &&
           cc_json_dump(request, JSON_COMPACT, out, err);
}

static bool is_about(const cc_nras_token *token, const cc_gpu_device *device) {
    const json_t *claims = token->claims;
    return cc_json_is(json_object_get(claims, "ueid"), device->ueid) &&
           cc_json_is(json_object_get(claims, CC_NRAS_DRIVER_VERSION),
                      device->report->driver_version) &&
           cc_json_is(json_object_get(claims, CC_NRAS_VBIOS_VERSION),
                      device->report->vbios_version);
}

static bool verify_nonce(cc_appraisal *appraisal, const cc_nras_answer *answer, cc_bytes sent) {
    if (!cc_bytes_equal(CC_BYTES_OF(answer->nonce), sent)) {
        char sent_hex[CC_HEX_SIZE(CC_GPU_NONCE_SIZE)];
        char found_hex[CC_HEX_SIZE(CC_GPU_NONCE_SIZE)];
        return CC_REJECT(appraisal, CC_REASON_BINDING, CC_CHECK_NRAS_TOKEN,
                         "we sent the nonce %s, but the token has %s; something between here and "
                         "NRAS replays answers",
                         cc_hex_encode(sent, sent_hex),
                         cc_hex_encode(CC_BYTES_OF(answer->nonce), found_hex));
    }
    return true;
}

/* A token has no digest of its report. Nonce, certificate and versions are all that it repeats. */
static bool verify_devices(cc_appraisal *appraisal, const cc_nras_answer *answer,
                           const cc_gpu_device *devices, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t tokens = 0;
        for (size_t j = 0; j < answer->gpu_count; j++) {
            tokens += is_about(&answer->gpus[j], &devices[i]) ? 1 : 0;
        }
        if (tokens != 1 || answer->gpu_count != count) {
            return CC_REJECT(appraisal, CC_REASON_BINDING, CC_CHECK_NRAS_TOKEN,
                             "expected one token for each GPU sent, such as ueid %s with driver %s "
                             "and VBIOS %s, but the answer is about others; do not trust it",
                             devices[i].ueid, devices[i].report->driver_version,
                             devices[i].report->vbios_version);
        }
    }
    return true;
}

bool cc_nras_request_appraisal(cc_appraisal *appraisal, const cc_gpu_device *devices, size_t count,
                               cc_error *err) {
    CC_AUTO(cc_buffer) request = {0};
    CC_AUTO(cc_buffer) reply = {0};
    if (!write_request(devices, count, &request, err)) {
        return false;
    }
    if (!cc_nras_attest_gpu(appraisal->services, cc_buffer_bytes(&request), &reply, err)) {
        return err->code == CC_ERR_UNTRUSTED &&
               CC_REJECT(appraisal, CC_REASON_POLICY, CC_CHECK_NRAS, "%s", err->message);
    }
    CC_AUTO(json_t) *json = NULL;
    CC_AUTO(cc_nras_answer) answer = {0};
    if (!cc_json_parse(cc_buffer_bytes(&reply), "its answer", &json, err) ||
        !cc_nras_answer_parse(json, &answer, err)) {
        /* The fault is the service's, not the evidence's. */
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "NRAS gave no usable answer: %s", err->message);
    }
    /* A token that fails a GPU may not name it, and is a reject in any case. */
    return cc_nras_authenticate(appraisal, &answer, SKEW_S, err) &&
           verify_nonce(appraisal, &answer, devices[0].report->nonce) &&
           (!cc_nras_passed(&answer) || verify_devices(appraisal, &answer, devices, count)) &&
           cc_nras_appraise_result(appraisal, &answer);
}
