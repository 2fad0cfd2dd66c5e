/* The signature floor: what OpenSSL alone takes for the signatures that a broker cannot avoid in
 * attesting a guest on a known chip. */
#ifndef CC_LOAD_FLOOR_H
#define CC_LOAD_FLOOR_H

#include "common/error.h"

/* Processor time to check a report's ECDSA P-384 signature, and to make one Ed25519 signature and
 * check another, as in the handshake. */
CC_MUST_USE bool cc_load_floor(double *cpu_ms, cc_error *err);

#endif
