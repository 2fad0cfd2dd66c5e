/* The inside of the TDX simulator: what its platform and its collateral must agree on. */
#ifndef CC_ATTESTATION_SIM_TDX_PKI_H
#define CC_ATTESTATION_SIM_TDX_PKI_H

#include "attestation/simulator/pki.h"
#include "attestation/simulator/sim_tdx.h"
#include "attestation/tdx/tdx_quote.h"

/* As on real platforms, only the first few components of an SVN array are in use. */
#define CC_SIM_TDX_SGX_COMPONENTS 4
#define CC_SIM_TDX_MICROCODE_COMPONENT 2 /* Of a TEE_TCB_SVN. */
#define CC_SIM_TDX_MODULE_MAJOR 1

typedef enum {
    CC_SIM_TDX_ROOT,
    CC_SIM_TDX_PLATFORM_CA,
    CC_SIM_TDX_PROCESSOR_CA,
    CC_SIM_TDX_TCB_SIGNER,
    CC_SIM_TDX_PCK,             /* Its certificate stands for all of them in a CRL. */
    CC_SIM_TDX_ATTESTATION_KEY, /* Its certificate is not used. */
    CC_SIM_TDX_ROLE_COUNT,
} cc_sim_tdx_role;

struct cc_sim_tdx {
    cc_sim_identity identities[CC_SIM_TDX_ROLE_COUNT];
};

/* The genuine quoting enclave, at the current SVN. */
extern const cc_tdx_qe_report cc_sim_tdx_qe;

/* Appends the public key: x, then y. */
CC_MUST_USE bool cc_sim_tdx_public_key(const cc_sim_tdx *sim, cc_sim_tdx_role role, cc_buffer *out,
                                       cc_error *err);

/* Append PEM: a role's certificate and the root's; a new PCK certificate, its CA's and the root's.
 */
CC_MUST_USE bool cc_sim_tdx_chain(const cc_sim_tdx *sim, cc_sim_tdx_role role, cc_buffer *out,
                                  cc_error *err);
CC_MUST_USE bool cc_sim_tdx_pck_chain(const cc_sim_tdx *sim, const cc_sim_tdx_platform *platform,
                                      cc_buffer *out, cc_error *err);

#endif
