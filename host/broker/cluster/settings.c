#include "host/broker/cluster/settings.h"

#include "host/broker/cluster/cluster.h"

#define LEASE_DEFAULT_S 10
#define LEASE_MAX_S 600

static bool is_wildcard(const cc_tcp_address *address) {
    return address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr == htonl(INADDR_ANY)
                                             : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

static bool read_section(json_t *section, cc_cluster_settings *out, cc_error *err) {
    const char *listen = NULL;
    json_int_t lease_s = LEASE_DEFAULT_S;
    cc_tcp_place dialled;
    if (!cc_json_unpack(section, "the section", err, "{s:s, s:s, s?s, s?I !}", "name", &out->name,
                        "listen", &listen, "address", &out->address, "lease_seconds", &lease_s) ||
        !cc_tcp_parse(listen, &out->listen, err) ||
        !cc_tcp_parse(out->address != NULL ? out->address : listen, &dialled, err)) {
        return false;
    }
    if (!cc_endpoint_is_name(out->name) || strlen(out->name) >= CC_BROKER_NAME_SIZE) {
        return CC_FAIL(err, CC_ERR_USAGE, "name is at most %d of a-z, 0-9, '.' and '-'",
                       CC_BROKER_NAME_SIZE - 1);
    }
    if (is_wildcard(&dialled.address)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "give \"address\", at which other brokers reach this one");
    }
    if (lease_s < 1 || lease_s > LEASE_MAX_S) {
        return CC_FAIL(err, CC_ERR_USAGE, "lease_seconds is from 1 to %d", LEASE_MAX_S);
    }
    out->lease_ms = lease_s * 1000;
    return true;
}

bool cc_cluster_settings_read(const cc_config *config, cc_cluster_settings *out, cc_error *err) {
    json_t *section = cc_config_section(config, "cluster");
    *out = (cc_cluster_settings){0};
    return json_object_size(section) == 0 || read_section(section, out, err) ||
           CC_FAIL(err, CC_ERR_USAGE, CC_CONFIG_NAME ": cluster: %s", err->message);
}
