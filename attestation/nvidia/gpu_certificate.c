#include "attestation/nvidia/gpu_certificate.h"

#include <openssl/asn1.h>
#include <stdio.h>
#include <string.h>

#include "attestation/core/der.h"

#define OID_HOPPER "2.23.133.5.4.1"
#define OID_BLACKWELL "2.23.133.5.4.1.1"

#define DER_FWID_LIST 0xa6 /* [6] of DiceTcbInfo (TCG DICE Attestation Architecture). */

/* FWID ::= SEQUENCE { hashAlg: id-sha384, digest: OCTET STRING of 48 }, up to the digest. */
static const uint8_t SHA384_FWID[] = {0x30, 0x3d, 0x06, 0x09, 0x60, 0x86, 0x48, 0x01,
                                      0x65, 0x03, 0x04, 0x02, 0x02, 0x04, 0x30};

bool cc_gpu_dice_extension(const cc_cert *cert, cc_bytes *out) {
    return cc_cert_extension(cert, OID_BLACKWELL, out) || cc_cert_extension(cert, OID_HOPPER, out);
}

/* Hopper's extension ends with the FWID. Blackwell's has a list, which begins with it. */
bool cc_gpu_dice_fwid(cc_bytes extension, uint8_t out[CC_GPU_FWID_SIZE], cc_error *err) {
    cc_bytes members;
    if (!cc_der_read(&extension, "the DICE extension", CC_DER_SEQUENCE, &members, err)) {
        return false;
    }
    cc_bytes fwid = {0};
    while (members.len > 0) {
        fwid = members;
        uint8_t tag;
        cc_bytes contents;
        if (!cc_der_read_any(&members, "a member of the DICE extension", &tag, &contents, err)) {
            return false;
        }
        if (tag == DER_FWID_LIST) {
            fwid = contents;
            break;
        }
    }
    if (!cc_bytes_take_prefix(&fwid, CC_BYTES_OF(SHA384_FWID))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the DICE extension has no SHA-384 FWID");
    }
    return cc_read_copy(&fwid, "the FWID", CC_GPU_FWID_SIZE, out, err);
}

bool cc_gpu_chip(const cc_cert *product_ca, char out[CC_GPU_CHIP_SIZE]) {
    int end = 0;
    return sscanf(product_ca->name, "NVIDIA %15[0-9A-Za-z] Identity%n", out, &end) == 1 &&
           end > 0 && product_ca->name[end] == '\0' && out[0] == 'G';
}

bool cc_gpu_ueid(const cc_cert *leaf, char out[CC_GPU_UEID_SIZE], cc_error *err) {
    CC_AUTO(BIGNUM) *serial = ASN1_INTEGER_to_BN(X509_get0_serialNumber(leaf->x509), NULL);
    char *decimal = serial == NULL ? NULL : BN_bn2dec(serial);
    if (decimal == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    int len = snprintf(out, CC_GPU_UEID_SIZE, "%s", decimal);
    OPENSSL_free(decimal);
    return len < CC_GPU_UEID_SIZE ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the GPU's certificate has too long a serial number");
}
