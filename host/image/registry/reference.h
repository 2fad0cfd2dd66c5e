/* The name of an image in a registry: [docker://][HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST]. */
#ifndef CC_IMAGE_REFERENCE_H
#define CC_IMAGE_REFERENCE_H

#include "host/image/digest.h"

#define CC_DOCKER_HUB "registry-1.docker.io"

/* Each part is safe in a URL as it is. */
typedef struct {
    char host[262]; /* With its port. Docker Hub's if none was given. */
    char repository[256];
    char tag[129];        /* "latest" if none was given. */
    cc_oci_digest digest; /* Empty if none was given. It overrides the tag. */
} cc_reference;

CC_MUST_USE bool cc_reference_parse(const char *text, cc_reference *out, cc_error *err);

/* Docker Hub has several names. Gives the one of its registry for those, else `host`. */
const char *cc_reference_canonical_host(const char *host);

bool cc_reference_is_loopback(const cc_reference *reference);

#endif
