#include "host/broker/egress/addresses.h"

#include <arpa/inet.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "common/openssl.h"

#define FIRST 0xc6120000U
#define COUNT (1U << 17)

static bool find_name(cc_database *database, const char *sandbox, uint32_t address, json_t **row,
                      cc_error *err) {
    return cc_database_get(database,
                           "SELECT name FROM egress_names WHERE sandbox = $1 AND address = $2",
                           json_pack("[sI]", sandbox, (json_int_t)address), row, err);
}

/* Starts from the name's digest. So a name that was evicted gets its address back, and an address
 * that a process of a template remembers does not come to mean another host. */
static bool find_free(cc_database *database, const char *sandbox, const char *name, uint32_t *out,
                      cc_error *err) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    cc_bytes bytes = CC_BYTES_OF(digest);
    uint32_t offset = 0;
    if (!cc_digest(EVP_sha256(), cc_bytes_of_text(name), digest, err) ||
        !cc_read_be32(&bytes, "a digest", &offset, err)) {
        return false;
    }
    for (;; offset++) {
        CC_AUTO(json_t) *row = NULL;
        *out = FIRST + offset % COUNT;
        if (!find_name(database, sandbox, *out, &row, err)) {
            return false;
        }
        if (row == NULL) {
            return true;
        }
    }
}

static bool insert(cc_database *database, const char *sandbox, const char *name, uint32_t address,
                   cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database,
                           "INSERT INTO egress_names (sandbox, name, address, serial) "
                           "SELECT $1, $2, $3, COALESCE(MAX(serial), 0) + 1 FROM egress_names "
                           "WHERE sandbox = $1 RETURNING serial",
                           json_pack("[ssI]", sandbox, name, (json_int_t)address), &row, err) &&
           cc_database_run(
               database, "DELETE FROM egress_names WHERE sandbox = $1 AND serial <= $2",
               json_pack("[sI]", sandbox,
                         json_integer_value(json_object_get(row, "serial")) - CC_ADDRESSES_MAX),
               NULL, err);
}

bool cc_addresses_assign(cc_database *database, const char *sandbox, const char *name,
                         uint32_t *address, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *row = NULL;
    if (!cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) ||
        !cc_database_get(database,
                         "SELECT address FROM egress_names WHERE sandbox = $1 AND name = $2",
                         json_pack("[ss]", sandbox, name), &row, err)) {
        return false;
    }
    uint32_t found = (uint32_t)json_integer_value(json_object_get(row, "address"));
    if ((row == NULL && !(find_free(database, sandbox, name, &found, err) &&
                          insert(database, sandbox, name, found, err))) ||
        !cc_transaction_commit(&transaction, err)) {
        return false;
    }
    *address = found;
    return true;
}

bool cc_addresses_host(cc_database *database, const char *sandbox, uint32_t address,
                       char host[CC_HOST_SIZE], cc_error *err) {
    (void)inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, host, CC_HOST_SIZE);
    CC_AUTO(json_t) *row = NULL;
    if (address - FIRST >= COUNT) {
        return true;
    }
    if (!find_name(database, sandbox, address, &row, err)) {
        return false;
    }
    if (row == NULL) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND,
                       "%s stands for no name in this sandbox; look the name up again", host);
    }
    (void)snprintf(host, CC_HOST_SIZE, "%s", cc_json_text(row, "name"));
    return true;
}

bool cc_addresses_inherit(cc_database *database, const char *source, const char *child,
                          cc_error *err) {
    return cc_database_run(database,
                           "INSERT INTO egress_names (sandbox, name, address, serial) "
                           "SELECT $2, name, address, serial FROM egress_names WHERE sandbox = $1",
                           json_pack("[ss]", source, child), NULL, err);
}

bool cc_addresses_forget(cc_database *database, const char *sandbox, cc_error *err) {
    return cc_database_run(database, "DELETE FROM egress_names WHERE sandbox = $1",
                           json_pack("[s]", sandbox), NULL, err);
}
