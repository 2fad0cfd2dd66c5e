/* The section "hosts" of the configuration (docs/fleet.md). It does not change after start-up. */
#ifndef CC_BROKER_HOSTS_HOSTS_H
#define CC_BROKER_HOSTS_HOSTS_H

#include "host/broker/broker.h"
#include "host/broker/hosts/nomad.h"
#include "host/broker/http/tcp.h"
#include "host/link/lease.h"

typedef struct cc_hosts {
    cc_link_brokers brokers; /* None unless launchers dial in over TCP. */
    cc_tcp_place listen;
    uint64_t dials_per_minute; /* From one address. */
    cc_nomad *nomad;           /* NULL unless that is the driver. */
} cc_hosts;

/* It opens no connection. */
CC_MUST_USE bool cc_hosts_new(const cc_broker *broker, cc_hosts **out, cc_error *err);
void cc_hosts_free(cc_hosts *hosts);
CC_DEFINE_DROP(cc_hosts, cc_hosts_free)

#endif
