#include "host/broker/policy/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"

#define ALL_BITS 128
#define MAPPED_BITS 96

static const uint8_t mapped_prefix[MAPPED_BITS / 8] = {[10] = 0xff, [11] = 0xff};

/* IANA's registries of special-purpose addresses (RFC 6890), and the clouds' metadata services.
 * The first that holds an address counts, so a rule for a wide range names no narrower kind. */
static const struct {
    const char *range;
    const char *kind; /* NULL: public. */
} blocks[] = {
    {"169.254.169.254", "metadata"},
    {"169.254.170.0/24", "metadata"},
    {"168.63.129.16", "metadata"},
    {"100.100.100.200", "metadata"},
    {"fd00:ec2::/32", "metadata"},
    {"fd20:ce::254", "metadata"},
    {"0.0.0.0/8", "loopback"},
    {"127.0.0.0/8", "loopback"},
    {"::/127", "loopback"},
    {"169.254.0.0/16", "link-local"},
    {"fe80::/10", "link-local"},
    {"10.0.0.0/8", "private"},
    {"172.16.0.0/12", "private"},
    {"192.168.0.0/16", "private"},
    {"100.64.0.0/10", "private"},
    {"fc00::/7", "private"},
    {"192.0.0.0/24", "reserved"},
    {"192.0.2.0/24", "reserved"},
    {"192.88.99.0/24", "reserved"},
    {"198.18.0.0/15", "reserved"},
    {"198.51.100.0/24", "reserved"},
    {"203.0.113.0/24", "reserved"},
    {"224.0.0.0/3", "reserved"},
    {"0.0.0.0/0", NULL},
    /* Teredo and 6to4 carry an IPv4 address that might be any of the above; so does NAT64. */
    {"2001::/23", "reserved"},
    {"2002::/16", "reserved"},
    {"2001:db8::/32", "reserved"},
    {"3fff::/20", "reserved"},
    {"2000::/3", NULL},
    {"::/3", "reserved"},
    {"4000::/2", "reserved"},
    {"8000::/1", "reserved"},
};

static cc_address of_ipv4(const struct in_addr *ipv4) {
    cc_address address;
    memcpy(address.bytes, mapped_prefix, sizeof mapped_prefix);
    memcpy(address.bytes + sizeof mapped_prefix, ipv4, sizeof *ipv4);
    return address;
}

bool cc_address_parse(const char *text, cc_address *out) {
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) == 1) {
        *out = of_ipv4(&ipv4);
        return true;
    }
    return inet_pton(AF_INET6, text, out->bytes) == 1;
}

bool cc_address_of_socket(const struct sockaddr *socket, cc_address *out) {
    if (socket->sa_family == AF_INET) {
        *out = of_ipv4(&((const struct sockaddr_in *)socket)->sin_addr);
    } else if (socket->sa_family == AF_INET6) {
        memcpy(out->bytes, &((const struct sockaddr_in6 *)socket)->sin6_addr, sizeof out->bytes);
    }
    return socket->sa_family == AF_INET || socket->sa_family == AF_INET6;
}

char *cc_address_format(const cc_address *address, char out[INET6_ADDRSTRLEN]) {
    bool ipv4 = memcmp(address->bytes, mapped_prefix, sizeof mapped_prefix) == 0;
    (void)inet_ntop(ipv4 ? AF_INET : AF_INET6, address->bytes + (ipv4 ? sizeof mapped_prefix : 0),
                    out, INET6_ADDRSTRLEN);
    return out;
}

bool cc_range_parse(const char *text, cc_address_range *out) {
    char address[INET6_ADDRSTRLEN];
    size_t len = strcspn(text, "/");
    cc_address_range range = {.bits = ALL_BITS};
    if (len >= sizeof address || snprintf(address, sizeof address, "%.*s", (int)len, text) < 0 ||
        !cc_address_parse(address, &range.first)) {
        return false;
    }
    if (text[len] == '/') {
        const char *bits = text + len + 1;
        size_t digits = strspn(bits, "0123456789");
        if (digits == 0 || digits > 3 || bits[digits] != '\0') {
            return false;
        }
        range.bits =
            (unsigned)strtoul(bits, NULL, 10) + (strchr(address, ':') == NULL ? MAPPED_BITS : 0);
    }
    if (range.bits <= ALL_BITS) {
        *out = range;
    }
    return range.bits <= ALL_BITS;
}

bool cc_range_contains(const cc_address_range *range, const cc_address *address) {
    size_t whole = range->bits / 8;
    unsigned rest = range->bits % 8;
    return memcmp(range->first.bytes, address->bytes, whole) == 0 &&
           (rest == 0 || (range->first.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

const char *cc_address_kind(const cc_address *address, cc_address_range *block) {
    cc_address_range range = {*address, ALL_BITS};
    const char *kind = "reserved";
    for (size_t i = 0; i < CC_COUNT(blocks); i++) {
        if (cc_range_parse(blocks[i].range, &range) && cc_range_contains(&range, address)) {
            kind = blocks[i].kind;
            break;
        }
    }
    if (block != NULL) {
        *block = range;
    }
    return kind;
}

bool cc_range_names(const cc_address_range *range, const cc_address *address) {
    cc_address_range block;
    return cc_range_contains(range, address) && cc_address_kind(address, &block) != NULL &&
           range->bits >= block.bits;
}

bool cc_range_names_any(const cc_address_range *range) {
    for (size_t i = 0; i < CC_COUNT(blocks); i++) {
        cc_address_range block;
        if (cc_range_parse(blocks[i].range, &block) && cc_range_contains(&block, &range->first) &&
            range->bits >= block.bits) {
            return blocks[i].kind != NULL;
        }
    }
    return false;
}
