#include "attestation/tdx/tdx_pck.h"

#include <openssl/asn1.h>
#include <openssl/err.h>
#include <string.h>

#include "attestation/core/der.h"

#define BIT(n) (UINT32_C(1) << (n))
#define LAST_ARC 31 /* Entries are counted in the bits of a word. */

/* CC_TDX_SGX_EXTENSION_OID in DER, then the arc of the TCB. */
static const uint8_t tcb_oid[] = {0x2a, 0x86, 0x48, 0x86, 0xf8, 0x4d, 1, 13, 1, CC_TDX_PCK_TCB};

static bool parse_octets(cc_bytes in, const char *field, size_t len, uint8_t *out, cc_error *err) {
    cc_bytes octets;
    return cc_der_read(&in, field, CC_DER_OCTET_STRING, &octets, err) &&
           cc_read_copy(&octets, field, len, out, err) && cc_read_end(octets, field, err);
}

static bool parse_svn(cc_bytes in, uint16_t max, uint16_t *out, cc_error *err) {
    const uint8_t *der = in.data;
    ASN1_INTEGER *integer = d2i_ASN1_INTEGER(NULL, &der, (long)in.len);
    uint64_t svn = 0;
    bool is_number = integer != NULL && ASN1_INTEGER_get_uint64(&svn, integer) == 1;
    ASN1_INTEGER_free(integer);
    if (!is_number || svn > max) {
        ERR_clear_error();
        return CC_FAIL(err, CC_ERR_MALFORMED, "an SVN is not a number from 0 to %u", max);
    }
    *out = (uint16_t)svn;
    return true;
}

typedef bool entry_parser(uint8_t arc, cc_bytes value, cc_tdx_pck *out, cc_error *err);

/* A SEQUENCE of SEQUENCE {OID, value}, whose OIDs are `prefix` and one more arc. */
static bool parse_entries(cc_bytes in, cc_bytes prefix, uint32_t required, entry_parser *parse,
                          cc_tdx_pck *out, cc_error *err) {
    cc_bytes entries;
    if (!cc_der_read(&in, "the list of entries", CC_DER_SEQUENCE, &entries, err) ||
        !cc_read_end(in, "the list of entries", err)) {
        return false;
    }
    uint32_t seen = 0;
    while (entries.len > 0) {
        cc_bytes entry;
        cc_bytes oid;
        if (!cc_der_read(&entries, "an entry", CC_DER_SEQUENCE, &entry, err) ||
            !cc_der_read(&entry, "an entry's name", CC_DER_OID, &oid, err)) {
            return false;
        }
        bool is_child = oid.len == prefix.len + 1 && cc_bytes_start_with(oid, prefix);
        uint8_t arc = is_child ? oid.data[prefix.len] : 0;
        if (arc > LAST_ARC || (required & BIT(arc)) == 0) {
            continue;
        }
        if ((seen & BIT(arc)) != 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "entry %u is there twice", arc);
        }
        seen |= BIT(arc);
        if (!parse(arc, entry, out, err)) {
            return false;
        }
    }
    return seen == required ||
           CC_FAIL(err, CC_ERR_MALFORMED, "entry %d is missing", __builtin_ctz(required & ~seen));
}

static bool parse_tcb_entry(uint8_t arc, cc_bytes value, cc_tdx_pck *out, cc_error *err) {
    if (arc == CC_TDX_PCK_TCB_PCE_SVN) {
        return parse_svn(value, UINT16_MAX, &out->pce_svn, err);
    }
    uint16_t svn = 0;
    if (!parse_svn(value, UINT8_MAX, &svn, err)) {
        return false;
    }
    out->sgx_svns[arc - 1] = (uint8_t)svn;
    return true;
}

static bool parse_entry(uint8_t arc, cc_bytes value, cc_tdx_pck *out, cc_error *err) {
    switch (arc) {
    case CC_TDX_PCK_PPID:
        return parse_octets(value, "the PPID", sizeof out->ppid, out->ppid, err);
    case CC_TDX_PCK_PCE_ID:
        return parse_octets(value, "the PCE id", sizeof out->pce_id, out->pce_id, err);
    case CC_TDX_PCK_FMSPC:
        return parse_octets(value, "the FMSPC", sizeof out->fmspc, out->fmspc, err);
    default:
        return parse_entries(value, CC_BYTES_OF(tcb_oid), BIT(CC_TDX_PCK_TCB_PCE_SVN + 1) - BIT(1),
                             parse_tcb_entry, out, err) ||
               CC_FAIL_CONTEXT(err, "the TCB");
    }
}

bool cc_tdx_pck_parse(cc_bytes extension, cc_tdx_pck *out, cc_error *err) {
    cc_bytes prefix = {tcb_oid, sizeof tcb_oid - 1};
    uint32_t required =
        BIT(CC_TDX_PCK_PPID) | BIT(CC_TDX_PCK_TCB) | BIT(CC_TDX_PCK_PCE_ID) | BIT(CC_TDX_PCK_FMSPC);
    cc_tdx_pck pck = {0};
    if (!parse_entries(extension, prefix, required, parse_entry, &pck, err)) {
        return CC_FAIL_CONTEXT(err, "the PCK certificate's SGX extension");
    }
    *out = pck;
    return true;
}
