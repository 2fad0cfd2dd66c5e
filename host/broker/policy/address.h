/* IP addresses, ranges of them, and which ones are not on the public internet. Pure functions. */
#ifndef CC_BROKER_POLICY_ADDRESS_H
#define CC_BROKER_POLICY_ADDRESS_H

#include <netinet/in.h>

#include "common/bytes.h"

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d, so that each address has one spelling. */
typedef struct {
    uint8_t bytes[16];
} cc_address;

typedef struct {
    cc_address first;
    unsigned bits; /* Of all 128. */
} cc_address_range;

/* Only dotted decimal and RFC 4291 text. */
bool cc_address_parse(const char *text, cc_address *out);
bool cc_address_of_socket(const struct sockaddr *socket, cc_address *out);
char *cc_address_format(const cc_address *address, char out[INET6_ADDRSTRLEN]);

/* ADDRESS or ADDRESS/BITS. */
bool cc_range_parse(const char *text, cc_address_range *out);
bool cc_range_contains(const cc_address_range *range, const cc_address *address);

/* NULL for a public address. Otherwise what it is, such as "loopback", and in *block (unless that
 * is NULL) the range of that kind around it. */
const char *cc_address_kind(const cc_address *address, cc_address_range *block);

/* Whether a rule with `range` names this non-public address: the range holds it, and is no wider
 * than its block. So 0.0.0.0/0 names nothing, and 169.254.0.0/16 not the metadata service. */
bool cc_range_names(const cc_address_range *range, const cc_address *address);

/* Whether there is an address that it names. */
bool cc_range_names_any(const cc_address_range *range);

#endif
