#ifndef CC_ATTESTATION_SIGNER_H
#define CC_ATTESTATION_SIGNER_H

#include <openssl/x509v3.h>

#include "attestation/core/x509.h"

/* Whether the certificate is one for signing evidence: no CA, and not barred by its key usage. */
static inline bool cc_cert_is_signer(const cc_cert *cert) {
    return (X509_get_extension_flags(cert->x509) & EXFLAG_CA) == 0 &&
           (X509_get_key_usage(cert->x509) & KU_DIGITAL_SIGNATURE) != 0;
}

#endif
