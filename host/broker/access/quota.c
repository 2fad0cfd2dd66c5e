#include "host/broker/access/quota.h"

#include <inttypes.h>
#include <string.h>

#define VALUE_MAX 1000000000

static const struct {
    const char *name;
    json_int_t first;
    cc_code refusal;
} quotas[CC_QUOTA_COUNT] = {
    [CC_QUOTA_SANDBOXES] = {"sandboxes", 20, CC_ERR_LIMIT},
    [CC_QUOTA_CPUS] = {"cpus", 40, CC_ERR_LIMIT},
    [CC_QUOTA_MEMORY_MIB] = {"memoryMB", 40960, CC_ERR_LIMIT},
    [CC_QUOTA_LIFETIME_S] = {"lifetimeSeconds", 86400, CC_ERR_USAGE},
    [CC_QUOTA_IMAGES] = {"images", 20, CC_ERR_LIMIT},
    [CC_QUOTA_IMAGE_MIB] = {"imageMB", 20480, CC_ERR_LIMIT},
    [CC_QUOTA_SNAPSHOTS] = {"snapshots", 200, CC_ERR_LIMIT},
    [CC_QUOTA_SNAPSHOT_MIB] = {"snapshotMB", 51200, CC_ERR_LIMIT},
    [CC_QUOTA_PUBLIC_PORTS] = {"publicPorts", 0, CC_ERR_USAGE},
    [CC_QUOTA_REQUESTS_PER_MINUTE] = {"requestsPerMinute", 1200, CC_ERR_LIMIT},
};

bool cc_quota_get(cc_database *database, const char *tenant, cc_quota quota, uint64_t *limit,
                  cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database, "SELECT amount FROM quotas WHERE tenant = $1 AND name = $2",
                         json_pack("[s, s]", tenant, quotas[quota].name), &row, err)) {
        return false;
    }
    *limit =
        row == NULL ? CC_UNLIMITED : (uint64_t)json_integer_value(json_object_get(row, "amount"));
    return true;
}

bool cc_quota_check(cc_database *database, const char *tenant, cc_quota quota, uint64_t total,
                    cc_error *err) {
    uint64_t limit = 0;
    const char *name = quotas[quota].name;
    return cc_quota_get(database, tenant, quota, &limit, err) &&
           (total <= limit ||
            CC_FAIL(err, quotas[quota].refusal,
                    "the tenant's quota of %s is %" PRIu64 ", and this needs %" PRIu64
                    ": use less, or ask an operator for `cc-sandbox tenant set %s %s=%" PRIu64 "`",
                    name, limit, total, tenant, name, total));
}

bool cc_quotas_describe(cc_database *database, const char *tenant, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *all = json_object();
    for (cc_quota quota = 0; quota < CC_QUOTA_COUNT; quota++) {
        uint64_t limit = 0;
        if (!cc_quota_get(database, tenant, quota, &limit, err)) {
            return false;
        }
        json_t *value = limit == CC_UNLIMITED ? json_null() : json_integer((json_int_t)limit);
        if (json_object_set_new(all, quotas[quota].name, value) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    *out = CC_MOVE(all);
    return true;
}

static bool store(cc_database *database, const char *tenant, const char *name, json_int_t amount,
                  cc_error *err) {
    return cc_database_run(database,
                           "INSERT INTO quotas (tenant, name, amount) VALUES ($1, $2, $3) "
                           "ON CONFLICT (tenant, name) DO UPDATE SET amount = excluded.amount",
                           json_pack("[s, s, I]", tenant, name, amount), NULL, err);
}

static bool change(cc_database *database, const char *tenant, const char *name, const json_t *value,
                   cc_error *err) {
    cc_quota quota = 0;
    while (quota < CC_QUOTA_COUNT && strcmp(quotas[quota].name, name) != 0) {
        quota++;
    }
    if (quota == CC_QUOTA_COUNT) {
        return CC_FAIL(err, CC_ERR_USAGE, "there is no quota %.40s: see `cc-sandbox tenant ls`",
                       name);
    }
    if (json_is_null(value)) {
        return cc_database_run(database, "DELETE FROM quotas WHERE tenant = $1 AND name = $2",
                               json_pack("[s, s]", tenant, name), NULL, err);
    }
    json_int_t amount = json_integer_value(value);
    int least = quota == CC_QUOTA_REQUESTS_PER_MINUTE ? 1 : 0;
    return json_is_integer(value) && amount >= least && amount <= VALUE_MAX
               ? store(database, tenant, name, amount, err)
               : CC_FAIL(err, CC_ERR_USAGE, "the quota %s is null, or a whole number from %d to %d",
                         name, least, VALUE_MAX);
}

bool cc_quotas_change(cc_database *database, const char *tenant, json_t *changes, cc_error *err) {
    const char *name = NULL;
    json_t *value = NULL;
    if (!json_is_object(changes)) {
        return CC_FAIL(err, CC_ERR_USAGE, "quotas are an object");
    }
    json_object_foreach (changes, name, value) {
        if (!change(database, tenant, name, value, err)) {
            return false;
        }
    }
    return true;
}

bool cc_quotas_start(cc_database *database, const char *tenant, cc_error *err) {
    for (cc_quota quota = 0; quota < CC_QUOTA_COUNT; quota++) {
        if (!store(database, tenant, quotas[quota].name, quotas[quota].first, err)) {
            return false;
        }
    }
    return true;
}
