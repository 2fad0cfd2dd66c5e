/* The libvirt domain for a VM: the same machine as QEMU's command line describes. */
#ifndef CC_HOST_LAUNCHER_DOMAIN_XML_H
#define CC_HOST_LAUNCHER_DOMAIN_XML_H

#include "host/launcher/plan.h"

#define CC_DOMAIN_SCRATCH "scratch"
#define CC_DOMAIN_CHANNEL "channel"
#define CC_DOMAIN_UART "uart"

typedef struct {
    const char *name;
    /* Holds each file under the name of its role, and the two listening sockets named above. */
    const char *folder;
    const char *emulator; /* NULL: libvirt's choice. */
    bool system;          /* The daemon is the system's, which changes the owners of files. */
} cc_domain_site;

CC_MUST_USE bool cc_domain_xml(const cc_plan *plan, const cc_domain_site *site, cc_buffer *out,
                               cc_error *err);

#endif
