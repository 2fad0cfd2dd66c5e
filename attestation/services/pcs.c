/* Intel's Provisioning Certification Service, API version 4, and PCCS, its on-site cache. */
#include <string.h>

#include "attestation/services/item.h"
#include "common/text.h"

/* Despite its name, this file is the root's revocation list. */
#define ROOT_CRL_FILE "/IntelSGXRootCA.der"
#define ROOT_CRL_DEFAULT_URL "https://certificates.trustedservices.intel.com" ROOT_CRL_FILE

bool cc_pcs_tcb_info(cc_services *services, const uint8_t fmspc[CC_PCS_FMSPC_SIZE],
                     cc_reply_check check, cc_fetched *out, cc_error *err) {
    char hex[CC_HEX_SIZE(CC_PCS_FMSPC_SIZE)];
    cc_hex_encode((cc_bytes){fmspc, CC_PCS_FMSPC_SIZE}, hex);
    cc_item item = {
        .what = "Intel's TCB info",
        /* Some caching services keep the name from version 3. */
        .chain_header = {"TCB-Info-Issuer-Chain", "SGX-TCB-Info-Issuer-Chain"},
        .refresh_s = CC_HOUR_S,
    };
    CC_ITEM_SET(item.url, "%s/tdx/certification/v4/tcb?fmspc=%s", services->pcs.text, hex);
    CC_ITEM_SET(item.file, "intel-tcb-info-%s.json", hex);
    return cc_item_get(services, &item, check, out, err);
}

bool cc_pcs_qe_identity(cc_services *services, cc_reply_check check, cc_fetched *out,
                        cc_error *err) {
    cc_item item = {
        .what = "Intel's QE identity",
        .file = "intel-qe-identity.json",
        .chain_header = {"SGX-Enclave-Identity-Issuer-Chain"},
        .refresh_s = CC_HOUR_S,
    };
    CC_ITEM_SET(item.url, "%s/tdx/certification/v4/qe/identity", services->pcs.text);
    return cc_item_get(services, &item, check, out, err);
}

bool cc_pcs_pck_crl(cc_services *services, cc_pcs_ca ca, cc_reply_check check, cc_fetched *out,
                    cc_error *err) {
    const char *name = ca == CC_PCS_PROCESSOR_CA ? "processor" : "platform";
    cc_item item = {
        .what = "Intel's PCK revocation list",
        .chain_header = {"SGX-PCK-CRL-Issuer-Chain"},
        .refresh_s = CC_HOUR_S,
    };
    CC_ITEM_SET(item.url, "%s/sgx/certification/v4/pckcrl?ca=%s&encoding=der", services->pcs.text,
                name);
    CC_ITEM_SET(item.file, "intel-pck-%s.crl", name);
    return cc_item_get(services, &item, check, out, err);
}

bool cc_pcs_root_crl(cc_services *services, cc_reply_check check, cc_fetched *out, cc_error *err) {
    cc_item item = {
        .what = "Intel's root revocation list",
        .file = "intel-root.crl",
        .url = ROOT_CRL_DEFAULT_URL,
        .refresh_s = CC_HOUR_S,
    };
    /* Whoever names a PCCS or a mirror expects no request to go to Intel. */
    if (strcasecmp(services->pcs.text, CC_PCS_DEFAULT_URL) != 0) {
        CC_ITEM_SET(item.url, "%s/sgx/certification/v4/rootcacrl", services->pcs.text);
        CC_ITEM_SET(item.other_url, "%s" ROOT_CRL_FILE, services->pcs.text);
    }
    return cc_item_get(services, &item, check, out, err);
}
