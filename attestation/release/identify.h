/* Telling which release a piece of evidence came from. */
#ifndef CC_ATTESTATION_RELEASE_IDENTIFY_H
#define CC_ATTESTATION_RELEASE_IDENTIFY_H

#include <cc/verify.h>

#include "attestation/release/manifest.h"

#define CC_CHECK_RELEASE "release"
#define CC_RELEASE_SET_MAX 64

/* `CC_AUTO(cc_release_set) set = {0};` owns the manifests. */
typedef struct {
    cc_manifest *items[CC_RELEASE_SET_MAX];
    size_t count;
} cc_release_set;

void cc_release_set_drop(cc_release_set *set);

/* Fills an empty set with what cc_release_read_manifest() gives for each path. */
CC_MUST_USE bool cc_release_set_load(const char *const *paths, size_t count, cc_release_set *set,
                                     cc_error *err);

/* cc_verify(), and unless the set is empty the guest must also be one of its releases. An accept
 * then has the claims "release", "release_tee" and, for SNP, "vcpus". Simulated evidence matches
 * only the simulated TEEs, and hardware's only the real ones. */
CC_MUST_USE bool cc_release_set_verify(const cc_release_set *set, const cc_verifier *verifier,
                                       const cc_request *request, const cc_policy *policy,
                                       time_t at, cc_verdict **verdict, cc_error *err);

#endif
