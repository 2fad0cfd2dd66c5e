#include "host/broker/access/accounts.h"

#include <ctype.h>
#include <time.h>

#include "host/broker/access/quota.h"

static const char *const role_names[] = {
    [CC_ROLE_NONE] = "none",
    [CC_ROLE_MEMBER] = "member",
    [CC_ROLE_ADMIN] = "admin",
    [CC_ROLE_OPERATOR] = "operator",
};

const char *cc_role_name(cc_role role) {
    return role_names[role];
}

bool cc_role_parse(const char *name, cc_role *out, cc_error *err) {
    for (cc_role role = CC_ROLE_MEMBER; role <= CC_ROLE_OPERATOR; role++) {
        if (strcmp(role_names[role], name) == 0) {
            *out = role;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "a role is member, admin or operator");
}

static bool check_name(const char *name, cc_error *err) {
    size_t len = strlen(name);
    return (len < CC_ACCOUNT_NAME_SIZE && isalnum((unsigned char)name[0]) &&
            strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._@-") == len) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "a tenant's or user's name is 1 to %d of a-z, 0-9 and ._@- and begins with a "
                   "letter or digit",
                   CC_ACCOUNT_NAME_SIZE - 1);
}

static bool count(cc_database *database, const char *sql, json_t *parameters, json_int_t *out,
                  cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database, sql, parameters, &row, err) &&
           cc_json_unpack(row, "a count", err, "{s:I}", "n", out);
}

static bool check_tenant(cc_database *database, const char *tenant, cc_error *err) {
    json_int_t found = 0;
    return count(database, "SELECT count(*) AS n FROM tenants WHERE name = $1",
                 json_pack("[s]", tenant), &found, err) &&
           (found == 1 ||
            CC_FAIL(err, CC_ERR_NOT_FOUND,
                    "the tenant %s was not found: `cc-sandbox tenant add` makes one", tenant));
}

bool cc_tenant_add(cc_database *database, const char *tenant, cc_error *err) {
    json_int_t tenants = 0;
    if (!check_name(tenant, err) ||
        !count(database, "SELECT count(*) AS n FROM tenants", json_array(), &tenants, err)) {
        return false;
    }
    if (tenants >= CC_TENANTS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a broker has at most %d tenants", CC_TENANTS_MAX);
    }
    if (!cc_database_run(database, "INSERT INTO tenants (name, created_at) VALUES ($1, $2)",
                         json_pack("[s, I]", tenant, (json_int_t)time(NULL)), NULL, err)) {
        return err->code == CC_ERR_CONFLICT &&
               CC_FAIL(err, CC_ERR_CONFLICT, "the tenant %s exists already", tenant);
    }
    return cc_quotas_start(database, tenant, err);
}

bool cc_tenant_describe(cc_database *database, const char *tenant, json_t **out, cc_error *err) {
    json_t *quotas = NULL;
    return check_tenant(database, tenant, err) &&
           cc_quotas_describe(database, tenant, &quotas, err) &&
           cc_json_pack(out, err, "{s:s, s:o}", "name", tenant, "quotas", quotas);
}

bool cc_tenants_list(cc_database *database, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_database_run(database, "SELECT name FROM tenants ORDER BY name", json_array(), &rows,
                         err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *tenant = NULL;
        if (!cc_tenant_describe(database, cc_json_text(json_array_get(rows, i), "name"), &tenant,
                                err)) {
            return false;
        }
        (void)json_array_set_new(rows, i, tenant);
    }
    *out = CC_MOVE(rows);
    return true;
}

bool cc_user_make(const char *tenant, const char *name, cc_role role, cc_caller *out,
                  cc_error *err) {
    if (!check_name(tenant, err) || !check_name(name, err)) {
        return false;
    }
    *out = (cc_caller){.role = role};
    memcpy(out->tenant, tenant, strlen(tenant) + 1);
    memcpy(out->user, name, strlen(name) + 1);
    return true;
}

bool cc_user_find(cc_database *database, const char *tenant, const char *name, cc_caller *out,
                  cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    cc_role role = CC_ROLE_NONE;
    return cc_database_get(database,
                           "SELECT role FROM users WHERE tenant = $1 AND name = $2 AND removed = 0",
                           json_pack("[s, s]", tenant, name), &row, err) &&
           (row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND,
                                   "the user %s was not found in the tenant %s", name, tenant)) &&
           cc_role_parse(cc_json_text(row, "role"), &role, err) &&
           cc_user_make(tenant, name, role, out, err);
}

bool cc_user_store(cc_database *database, const cc_caller *user, cc_error *err) {
    json_int_t others = 0;
    return check_tenant(database, user->tenant, err) &&
           count(database,
                 "SELECT count(*) AS n FROM users WHERE tenant = $1 AND name <> $2 AND removed = 0",
                 json_pack("[s, s]", user->tenant, user->user), &others, err) &&
           (others < CC_USERS_MAX ||
            CC_FAIL(err, CC_ERR_LIMIT, "a tenant has at most %d users", CC_USERS_MAX)) &&
           cc_database_run(database,
                           "INSERT INTO users (tenant, name, role, removed, created_at) "
                           "VALUES ($1, $2, $3, 0, $4) ON CONFLICT (tenant, name) "
                           "DO UPDATE SET role = excluded.role, removed = 0",
                           json_pack("[s, s, s, I]", user->tenant, user->user,
                                     cc_role_name(user->role), (json_int_t)time(NULL)),
                           NULL, err);
}

bool cc_user_remove(cc_database *database, const cc_caller *user, cc_error *err) {
    return cc_database_run(database, "UPDATE users SET removed = 1 WHERE tenant = $1 AND name = $2",
                           json_pack("[s, s]", user->tenant, user->user), NULL, err) &&
           cc_database_run(database, "DELETE FROM api_keys WHERE tenant = $1 AND user_name = $2",
                           json_pack("[s, s]", user->tenant, user->user), NULL, err);
}

bool cc_users_list(cc_database *database, const char *tenant, json_t **out, cc_error *err) {
    return check_tenant(database, tenant, err) &&
           cc_database_run(database,
                           "SELECT tenant, name, role FROM users "
                           "WHERE tenant = $1 AND removed = 0 ORDER BY name",
                           json_pack("[s]", tenant), out, err);
}

json_t *cc_user_describe(const cc_caller *user) {
    return json_pack("{s:s, s:s, s:s}", "tenant", user->tenant, "name", user->user, "role",
                     cc_role_name(user->role));
}
