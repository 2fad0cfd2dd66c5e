/* The vendors' services: AMD KDS, Intel PCS or a PCCS, and NVIDIA NRAS, behind a disk cache.
 *
 * Neither a service nor the cache is trusted. Each request carries the caller's check, which runs
 * on every reply, cached or new. Only a reply that passes is returned or stored.
 *
 * A request that has no such reply fails with:
 *   CC_ERR_NOT_FOUND     the service has no such item (404), or it is offline and not cached
 *   CC_ERR_UNAVAILABLE   no connection, a time-out, 429 or 5xx after the retries, or a reply that
 *                        is cut, too large, or CC_ERR_MALFORMED to the check
 *   the check's error    a new reply that parses was refused: expired, say, or wrongly signed
 *
 * One cc_services may be used by many threads, and one cache by many processes. Those who want
 * the same item at once share one fetch. */
#ifndef CC_ATTESTATION_SERVICES_H
#define CC_ATTESTATION_SERVICES_H

#include <cc/verify.h>
#include <time.h>

#include "common/buffer.h"

#define CC_SERVICES_TIMEOUT_MS 30000

typedef struct cc_services cc_services;

/* Touches neither the network nor the disk. A bad URL is CC_ERR_USAGE. */
CC_MUST_USE bool cc_services_new(const cc_services_options *options, cc_services **out,
                                 cc_error *err);
void cc_services_free(cc_services *services);
CC_DEFINE_DROP(cc_services, cc_services_free)

/* A reply as it was served. It is borrowed for the length of the check. */
typedef struct {
    cc_bytes body;
    cc_bytes issuer_chain; /* Intel: the PEM of the issuer-chain header. Otherwise empty. */
} cc_reply;

/* How a reply's signer dated it. 0 is none. A reply never replaces a usable one of a higher
 * edition, or of the same edition and issued later. */
typedef struct {
    unsigned edition; /* Intel's TCB evaluation number: it goes on signing old ones. */
    time_t issued;
    time_t expires; /* The cache refreshes well before. */
} cc_reply_dates;

/* `run` verifies that the reply is the item asked for, that it is signed under a trusted root, and
 * that it is valid at the verifier's time. It does not judge the evidence: a CRL that revokes it
 * passes. It may run several times; the last run that passes is on the reply that is returned, so
 * it may keep what it parsed in `context`. It must not make a request itself. */
typedef struct {
    bool (*run)(void *context, const cc_reply *reply, cc_reply_dates *dates, cc_error *err);
    void *context;
} cc_reply_check;

/* `CC_AUTO(cc_fetched) item = {0};` */
typedef struct {
    cc_buffer body;
    cc_buffer issuer_chain;
    cc_buffer warning; /* For the verdict, if not empty: a refresh failed, or the cache did. */
} cc_fetched;

void cc_fetched_drop(cc_fetched *item);

/* AMD. `product` is KDS's name: "Milan", "Genoa" or "Turin". */
typedef enum {
    CC_KDS_VCEK,
    CC_KDS_VLEK
} cc_kds_key;

typedef struct {
    const char *product;
    cc_bytes hwid; /* 64 bytes, or 8 on Turin. */
    bool has_fmc;
    uint8_t fmc, bootloader, tee, snp, microcode; /* Of the reported TCB. */
} cc_kds_chip;

/* A DER certificate; PEM of the ASK or ASVK, then the ARK; a DER CRL. */
CC_MUST_USE bool cc_kds_vcek(cc_services *services, const cc_kds_chip *chip, cc_reply_check check,
                             cc_fetched *out, cc_error *err);
CC_MUST_USE bool cc_kds_chain(cc_services *services, const char *product, cc_kds_key key,
                              cc_reply_check check, cc_fetched *out, cc_error *err);
CC_MUST_USE bool cc_kds_crl(cc_services *services, const char *product, cc_kds_key key,
                            cc_reply_check check, cc_fetched *out, cc_error *err);

/* Intel. The first two are the whole signed JSON replies for TDX. A CRL is DER, PEM or hex. */
typedef enum {
    CC_PCS_PLATFORM_CA,
    CC_PCS_PROCESSOR_CA
} cc_pcs_ca;

#define CC_PCS_FMSPC_SIZE 6

CC_MUST_USE bool cc_pcs_tcb_info(cc_services *services, const uint8_t fmspc[CC_PCS_FMSPC_SIZE],
                                 cc_reply_check check, cc_fetched *out, cc_error *err);
CC_MUST_USE bool cc_pcs_qe_identity(cc_services *services, cc_reply_check check, cc_fetched *out,
                                    cc_error *err);
CC_MUST_USE bool cc_pcs_pck_crl(cc_services *services, cc_pcs_ca ca, cc_reply_check check,
                                cc_fetched *out, cc_error *err);
CC_MUST_USE bool cc_pcs_root_crl(cc_services *services, cc_reply_check check, cc_fetched *out,
                                 cc_error *err);

/* NVIDIA. The JWK set; a check that refuses a set without the wanted key gets a new one. */
CC_MUST_USE bool cc_nras_keys(cc_services *services, cc_reply_check check, cc_fetched *out,
                              cc_error *err);

/* The address in use. It holds no password. */
const char *cc_nras_url(const cc_services *services);

/* Whether the options gave an address for NRAS, and allow the network. */
bool cc_nras_wanted(const cc_services *services);

/* Posts a JSON request to /v4/attest/gpu and appends the answer, which is never cached. Offline it
 * fails with CC_ERR_NOT_FOUND; when NRAS refuses the evidence (400), with CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_nras_attest_gpu(cc_services *services, cc_bytes request, cc_buffer *out,
                                    cc_error *err);

#endif
