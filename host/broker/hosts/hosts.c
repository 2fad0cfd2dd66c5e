#include "host/broker/hosts/hosts.h"

#define DIALS_PER_MINUTE 12000 /* 500 launchers that find no broker for a while stay under it. */

static bool read_settings(cc_hosts *hosts, const cc_broker *broker, cc_error *err) {
    json_t *section = cc_config_section(&broker->config, "hosts");
    const char *listen = NULL;
    json_t *addresses = NULL;
    json_t *nomad = NULL;
    int dials = DIALS_PER_MINUTE;
    if (json_object_size(section) == 0) {
        return true;
    }
    if (!cc_json_unpack(section, "the section", err, "{s:s, s:o, s?i, s?o !}", "listen", &listen,
                        "addresses", &addresses, "dials_per_minute", &dials, "nomad", &nomad)) {
        return false;
    }
    if (dials < 1) {
        return CC_FAIL(err, CC_ERR_USAGE, "dials_per_minute is at least 1");
    }
    hosts->dials_per_minute = (uint64_t)dials;
    hosts->brokers.ca = broker->ca;
    return cc_tcp_parse(listen, &hosts->listen, err) &&
           cc_link_brokers_read(addresses, &hosts->brokers, err) &&
           (nomad == NULL || cc_nomad_new(nomad, &hosts->nomad, err));
}

bool cc_hosts_new(const cc_broker *broker, cc_hosts **out, cc_error *err) {
    CC_AUTO(cc_hosts) *hosts = calloc(1, sizeof *hosts);
    if (hosts == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!read_settings(hosts, broker, err)) {
        return CC_FAIL(err, CC_ERR_USAGE, CC_CONFIG_NAME ": hosts: %s", err->message);
    }
    *out = CC_MOVE(hosts);
    return true;
}

void cc_hosts_free(cc_hosts *hosts) {
    if (hosts != NULL) {
        cc_nomad_free(hosts->nomad);
        free(hosts);
    }
}
