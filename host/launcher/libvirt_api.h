/* libvirt's client library, loaded on demand so that cc-launch runs on hosts without it. */
#ifndef CC_HOST_LAUNCHER_LIBVIRT_API_H
#define CC_HOST_LAUNCHER_LIBVIRT_API_H

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "common/error.h"

#define CC_LIBVIRT_FUNCTIONS(X)                                                                    \
    X(virConnectClose)                                                                             \
    X(virConnectOpen)                                                                              \
    X(virDomainCoreDumpWithFormat)                                                                 \
    X(virDomainCreateXML)                                                                          \
    X(virDomainDestroy)                                                                            \
    X(virDomainFree)                                                                               \
    X(virDomainSetMemoryParameters)                                                                \
    X(virGetLastErrorMessage)                                                                      \
    X(virSetErrorFunc)

typedef struct {
#define CC_LIBVIRT_MEMBER(name) __typeof__(name) *(name);
    CC_LIBVIRT_FUNCTIONS(CC_LIBVIRT_MEMBER)
#undef CC_LIBVIRT_MEMBER
} cc_libvirt_api;

/* The library stays loaded, and prints no errors of its own. */
CC_MUST_USE bool cc_libvirt_api_load(cc_libvirt_api *out, cc_error *err);

#endif
