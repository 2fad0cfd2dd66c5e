/* TCB floors as JSON: the shipped floors.json, and the same shapes in a policy. */
#ifndef CC_ATTESTATION_SNP_FLOORS_H
#define CC_ATTESTATION_SNP_FLOORS_H

#include "attestation/snp/product.h"

CC_MUST_USE bool cc_snp_floors_shipped(cc_snp_floors *out, cc_error *err);
CC_MUST_USE bool cc_snp_floors_read(json_t *object, cc_snp_floors *out, cc_error *err);

/* Raises `tcb` to an object such as {"snp": 27, "microcode": 222}. */
CC_MUST_USE bool cc_snp_tcb_raise(cc_snp_tcb *tcb, cc_snp_product product, json_t *levels,
                                  cc_error *err);

/* cc_snp_product_named() for a name that a person wrote, which must be exact but for case. */
CC_MUST_USE bool cc_snp_product_parse(const char *name, cc_snp_product *out, cc_error *err);

#endif
