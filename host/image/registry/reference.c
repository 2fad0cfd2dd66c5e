#include "host/image/registry/reference.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define SCHEME "docker://"
#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool copy_part(const char *text, const char *allowed, char *out, size_t size) {
    size_t len = strlen(text);
    (void)snprintf(out, size, "%s", text);
    return len > 0 && len < size && strspn(text, allowed) == len;
}

const char *cc_reference_canonical_host(const char *host) {
    return strcmp(host, "docker.io") == 0 || strcmp(host, "index.docker.io") == 0 ? CC_DOCKER_HUB
                                                                                  : host;
}

static bool components_start_well(const char *repository) {
    for (const char *part = repository; strspn(part, LOWER) > 0; part++) {
        part = strchr(part, '/');
        if (part == NULL) {
            return true;
        }
    }
    return false;
}

/* Docker's rule: the first component is a host if it looks like one. */
static bool read_name(char *name, cc_reference *out) {
    const char *host = CC_DOCKER_HUB;
    char *slash = strchr(name, '/');
    if (slash != NULL &&
        (name + strcspn(name, ".:") < slash || strncmp(name, "localhost/", 10) == 0)) {
        *slash = '\0';
        host = cc_reference_canonical_host(name);
        name = slash + 1;
    }
    char *colon = strchr(name, ':');
    if (colon != NULL) {
        *colon = '\0';
    }
    bool is_official = strcmp(host, CC_DOCKER_HUB) == 0 && strchr(name, '/') == NULL;
    size_t used = (size_t)snprintf(out->repository, sizeof out->repository, "%s",
                                   is_official ? "library/" : "");
    return host[0] != '.' && copy_part(host, LOWER UPPER ".-:[]", out->host, sizeof out->host) &&
           copy_part(name, LOWER "._-/", out->repository + used, sizeof out->repository - used) &&
           components_start_well(name) &&
           copy_part(colon != NULL ? colon + 1 : "latest", LOWER UPPER "._-", out->tag,
                     sizeof out->tag) &&
           out->tag[0] != '.' && out->tag[0] != '-';
}

bool cc_reference_parse(const char *text, cc_reference *out, cc_error *err) {
    CC_AUTO_FREE char *name =
        strdup(text + (strncmp(text, SCHEME, strlen(SCHEME)) == 0 ? strlen(SCHEME) : 0));
    if (name == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    cc_reference reference = {0};
    char *at = strchr(name, '@');
    if (at != NULL) {
        *at = '\0';
    }
    /* The text is not quoted: what fails here may be a URL with a password. */
    if ((at != NULL && !cc_oci_digest_parse(at + 1, &reference.digest, err)) ||
        !read_name(name, &reference)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the source is neither a file, nor a folder, nor of the form "
                       "[HOST/]repository[:TAG][@sha256:HEX]");
    }
    *out = reference;
    return true;
}

bool cc_reference_is_loopback(const cc_reference *reference) {
    char name[sizeof reference->host];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(reference->host, ":"), reference->host);
    struct in_addr address;
    return strcmp(name, "localhost") == 0 || strncmp(reference->host, "[::1]", 5) == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}
