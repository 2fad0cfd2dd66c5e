#include "attestation/nvidia/gpu_device.h"

#include "attestation/core/signature.h"
#include "attestation/core/signer.h"
#include "common/text.h"

/* The firmware's, the chip's, the product's CA and the root; real chains add a provisioning CA. */
#define CHAIN_MIN 4

/* Each firmware certificate tried costs a signature check. */
#define COLLATERAL_CANDIDATES_MAX 64

static const cc_pin PINS[] = {
    {"NVIDIA Device Identity CA",
     "a90c4eb5acfd3e3d03a25db6a26b84f720ad0503196c627c21ddd48dd85b06a4"},
    {NULL},
};

/* A report does not name its signer, and collateral may hold the chains of several GPUs. */
static bool find_signer(cc_appraisal *appraisal, const cc_pool *pool, const cc_gpu *gpu,
                        size_t index, const cc_cert **out, cc_error *err) {
    const cc_gpu_report *report = &gpu->report;
    size_t candidates_max = gpu->certificates.len > 0 ? 1 : COLLATERAL_CANDIDATES_MAX;
    size_t candidates = 0;
    const cc_cert *cert;
    for (size_t i = 0; (cert = cc_pool_cert(pool, i)) != NULL; i++) {
        cc_bytes dice;
        if (!cc_cert_is_signer(cert) || !cc_gpu_dice_extension(cert, &dice)) {
            continue;
        }
        if (++candidates > candidates_max) {
            return CC_FAIL(err, CC_ERR_LIMIT,
                           "more than %zu of the certificates given for GPU %zu are of a firmware; "
                           "give that GPU's chain alone",
                           candidates_max, index);
        }
        if (cc_signature_valid(appraisal, CC_ECDSA_P384_SHA384, cert->key, report->signed_bytes,
                               report->signature)) {
            *out = cert;
            return true;
        }
    }
    if (candidates == 0) {
        return CC_REJECT(appraisal, CC_REASON_COLLATERAL_MISSING, CC_CHECK_COLLATERAL,
                         "there is no certificate of the firmware of GPU %zu; get its attestation "
                         "certificate chain from the driver and give it with --collateral",
                         index);
    }
    return CC_REJECT(appraisal, CC_REASON_SIGNATURE, CC_CHECK_SIGNATURE,
                     "the report of GPU %zu is not signed by the key of its certificate, so it was "
                     "changed or the chain is another GPU's; collect both again",
                     index);
}

/* The root also certifies other devices, whose reports must not pass for a GPU's. */
static bool verify_product(cc_appraisal *appraisal, cc_gpu_device *device) {
    const cc_chain *chain = &device->chain;
    if (chain->count < CHAIN_MIN || !cc_gpu_chip(chain->certs[chain->count - 2], device->chip)) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         "expected a GPU's chain, under a CA such as \"NVIDIA GH100 Identity\", "
                         "but \"%s\" has another; no other device's report can be checked",
                         chain->certs[0]->name);
    }
    return true;
}

static bool verify_fwid(cc_appraisal *appraisal, const cc_gpu_device *device, size_t index,
                        cc_error *err) {
    cc_bytes reported = device->report->fwid;
    cc_bytes dice = {0};
    uint8_t certified[CC_GPU_FWID_SIZE];
    (void)cc_gpu_dice_extension(device->chain.certs[0], &dice);
    if (!cc_gpu_dice_fwid(dice, certified, err)) {
        return false;
    }
    if (reported.len > 0 && !cc_bytes_equal(reported, CC_BYTES_OF(certified))) {
        char certified_hex[CC_HEX_SIZE(CC_GPU_FWID_SIZE)];
        char reported_hex[CC_HEX_SIZE(CC_GPU_FWID_SIZE)];
        return CC_REJECT(appraisal, CC_REASON_BINDING, CC_CHECK_FWID,
                         "GPU %zu is certified to run firmware %s, but reports %s; do not trust it",
                         index, cc_hex_encode(CC_BYTES_OF(certified), certified_hex),
                         cc_hex_encode(reported, reported_hex));
    }
    return true;
}

bool cc_gpu_device_verify(cc_appraisal *appraisal, const cc_gpu *gpu, size_t index,
                          cc_gpu_device *out, cc_error *err) {
    const cc_pool *own = appraisal->pool;
    if (gpu->certificates.len > 0 &&
        !cc_appraisal_add_collateral(appraisal, cc_buffer_bytes(&gpu->certificates),
                                     "a GPU's certificate chain", &own, err)) {
        return false;
    }
    cc_gpu_device device = {.report = &gpu->report};
    const cc_cert *leaf;
    if (!find_signer(appraisal, own, gpu, index, &leaf, err) ||
        !cc_chain_verify(appraisal, leaf, own, PINS, &device.chain, err) ||
        !verify_product(appraisal, &device) || !verify_fwid(appraisal, &device, index, err) ||
        !cc_gpu_ueid(leaf, device.ueid, err)) {
        return false;
    }
    *out = device;
    return true;
}
