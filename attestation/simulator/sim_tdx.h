/* A simulated TDX platform, and a simulated Intel that vouches for it: TDREPORTs, quotes and
 * collateral in the real formats, under a development root. It protects nothing from the host.
 *
 * With the default body and zeroed options, a quote is UpToDate and passes the shipped floors.
 * Collateral is issued on demand, and dated around the present. */
#ifndef CC_ATTESTATION_SIM_TDX_H
#define CC_ATTESTATION_SIM_TDX_H

#include <time.h>

#include "attestation/tdx/tdx_body.h"

#define CC_SIM_TDX_REPORT_SIZE 1024
#define CC_SIM_TDX_FMSPC "51c06f000000"
#define CC_SIM_TDX_EVALUATION_NUMBER 1000

/* Every SVN in use (platform, TDX module, QE) is current at this value. The collateral also lists
 * the value below it, as OutOfDate with an advisory. Anything lower matches no level. */
#define CC_SIM_TDX_CURRENT_SVN 8

/* Immutable once opened, so any thread may use it. */
typedef struct cc_sim_tdx cc_sim_tdx;

/* What the platform puts into a quote beside the body. Zero means the default. */
typedef struct {
    unsigned version;  /* 4 or 5. By default 4, or 5 if the body's type needs it. */
    bool out_of_date;  /* The PCK certificate has the SVNs of the OutOfDate level. */
    bool processor_ca; /* It is issued by the Processor CA, not the Platform CA. */
    uint8_t pce_svn;
    uint8_t qe_svn;
    bool foreign_qe; /* The QE is not Intel's: it has another MRSIGNER. */
} cc_sim_tdx_platform;

/* What the simulated Intel publishes. Zero and NULL mean the default. */
typedef struct {
    bool revoke_pck;             /* The platform's PCK certificates. */
    bool revoke_pck_ca;          /* The Platform CA. */
    bool revoke_tcb_signer;      /* Not together with the last. */
    const char *platform_status; /* Of the current level, as Intel spells it: "OutOfDate". */
    const char *module_status;
    const char *qe_status;
    unsigned evaluation_number;
    time_t issued_at; /* An hour ago. Everything but the certificates lasts 30 days from then. */
} cc_sim_tdx_publication;

/* Opens the keys kept in `folder`, making them on first use; processes may race to do so.
 * With a NULL folder the keys are new, and live in memory only. */
CC_MUST_USE bool cc_sim_tdx_open(const char *folder, cc_sim_tdx **out, cc_error *err);
void cc_sim_tdx_free(cc_sim_tdx *sim);
CC_DEFINE_DROP(cc_sim_tdx, cc_sim_tdx_free)

/* A production TD on a current module, with every measurement zero. Set what you need. */
cc_tdx_body cc_sim_tdx_default_body(void);

/* The TDREPORT that TDG.MR.REPORT would give that TD. Its MAC is zero: no guest can check one. */
CC_MUST_USE bool cc_sim_tdx_report(const cc_tdx_body *body, uint8_t out[CC_SIM_TDX_REPORT_SIZE],
                                   cc_error *err);

/* Appends a quote, which carries its PCK certificate chain. `platform` may be NULL. */
CC_MUST_USE bool cc_sim_tdx_quote(const cc_sim_tdx *sim, const cc_sim_tdx_platform *platform,
                                  const cc_tdx_body *body, cc_buffer *out, cc_error *err);

/* Appends the development root, as PEM: what a verifier must be told to trust. */
CC_MUST_USE bool cc_sim_tdx_root(const cc_sim_tdx *sim, cc_buffer *out, cc_error *err);

/* Appends one JSON document with all that a verifier needs beside the quote and the root: CRLs,
 * TCB info, QE identity and their issuer chains. `publication` may be NULL. */
CC_MUST_USE bool cc_sim_tdx_collateral(const cc_sim_tdx *sim,
                                       const cc_sim_tdx_publication *publication, cc_buffer *out,
                                       cc_error *err);

#endif
