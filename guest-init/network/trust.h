/* The files by which programs in any image find the name server and trust the sandbox's CA.
 *
 * `root` is a descriptor of the workload's root folder. The workload may have written anything
 * there, so no path leaves it, and only regular files are opened. New files belong to its owner. */
#ifndef CC_GUEST_NETWORK_TRUST_H
#define CC_GUEST_NETWORK_TRUST_H

#include "common/bytes.h"

#define CC_TRUST_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
/* Here update-ca-certificates finds it too, and so keeps it in the bundle. */
#define CC_TRUST_CA "/usr/local/share/ca-certificates/cc-sandbox.crt"

/* For programs that carry roots of their own. Every command starts with these. */
#define CC_TRUST_ENVIRONMENT                                                                       \
    "SSL_CERT_FILE=" CC_TRUST_BUNDLE, "REQUESTS_CA_BUNDLE=" CC_TRUST_BUNDLE,                       \
        "CURL_CA_BUNDLE=" CC_TRUST_BUNDLE, "GIT_SSL_CAINFO=" CC_TRUST_BUNDLE,                      \
        "NODE_EXTRA_CA_CERTS=" CC_TRUST_CA

/* All that needs no sandbox. It is the slow part, done while the guest waits in the pool. */
CC_MUST_USE bool cc_trust_prepare(int root, cc_error *err);

/* Makes `ca` (PEM) the only sandbox CA in the bundles, and says whether they hold other roots. */
CC_MUST_USE bool cc_trust_install(int root, cc_bytes ca, bool *has_roots, cc_error *err);

/* Adds public roots (PEM), for an image that came without any. */
CC_MUST_USE bool cc_trust_add_roots(int root, cc_bytes roots, cc_error *err);

#endif
