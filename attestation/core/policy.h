/* The policy as formats read it. docs/policy.md gives the meaning of each setting. */
#ifndef CC_ATTESTATION_POLICY_H
#define CC_ATTESTATION_POLICY_H

#include <cc/verify.h>

#include "common/buffer.h"

#define CC_POLICY_VALUE_MAX 1024   /* Bytes in one expected value. */
#define CC_POLICY_VALUES_MAX 65536 /* Values for one field. */

typedef enum {
    CC_SNP_MILAN,
    CC_SNP_GENOA,
    CC_SNP_TURIN,
    CC_SNP_PRODUCT_COUNT
} cc_snp_product;

typedef enum {
    CC_SNP_FMC, /* Turin only. */
    CC_SNP_BOOTLOADER,
    CC_SNP_TEE,
    CC_SNP_SNP,
    CC_SNP_MICROCODE,
    CC_SNP_COMPONENT_COUNT,
} cc_snp_component;

typedef struct {
    uint8_t level[CC_SNP_COMPONENT_COUNT];
} cc_snp_tcb;

struct cc_policy {
    unsigned kinds;                     /* Ask cc_policy_takes_kind(). */
    cc_buffer expected[CC_FIELD_COUNT]; /* Values, each after its 16-bit length. */
    bool allow_debug;
    bool allow_migration;
    bool enforce_floors; /* Whether a TCB below the published floors is refused. */
    struct {
        bool present;
        time_t expires;
        char reason[256];
    } waiver;
    struct {
        unsigned vmpls;    /* Bit n allows VMPL n. */
        unsigned products; /* Bit n allows cc_snp_product n. */
        bool require_crl;
        uint32_t min_guest_svn;
        cc_snp_tcb min_tcb[CC_SNP_PRODUCT_COUNT];
    } snp;
    struct {
        unsigned statuses; /* Ask cc_policy_takes_tcb_status(). */
        uint32_t min_evaluation_number;
        uint8_t min_tee_tcb_svn[16]; /* Compared byte by byte. */
        bool allow_service_td;       /* A non-zero MRSERVICETD. True in a new policy. */
        uint64_t required_attributes, forbidden_attributes; /* Masks of TD attribute bits. */
    } tdx;
};

CC_DEFINE_DROP(cc_policy, cc_policy_free)

bool cc_policy_expects(const cc_policy *policy, cc_field field);
bool cc_policy_takes_kind(const cc_policy *policy, const char *kind);

/* Statuses are spelled as Intel does: UpToDate, SWHardeningNeeded, ConfigurationNeeded,
 * ConfigurationAndSWHardeningNeeded, OutOfDate, OutOfDateConfigurationNeeded, TDRelaunchAdvised,
 * TDRelaunchAdvisedConfigurationNeeded. Any other is never taken. */
bool cc_policy_takes_tcb_status(const cc_policy *policy, const char *status);

#endif
