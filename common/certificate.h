/* A private CA and its servers' certificates, in a form that TLS clients and browsers accept. Each
 * is valid since yesterday, because a client's clock may be behind. */
#ifndef CC_COMMON_CERTIFICATE_H
#define CC_COMMON_CERTIFICATE_H

#include "common/openssl.h"

CC_MUST_USE bool cc_certificate_key(EVP_PKEY **out, cc_error *err);

/* Its name is `title` and a random suffix. */
CC_MUST_USE bool cc_certificate_authority(EVP_PKEY *key, const char *title, long days, X509 **out,
                                          cc_error *err);

/* `names` is such as "DNS:a.example,IP:192.0.2.1", built of names that the caller has checked. */
CC_MUST_USE bool cc_certificate_issue(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *key,
                                      const char *names, long days, X509 **out, cc_error *err);

#endif
