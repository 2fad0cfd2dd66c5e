#include <string.h>

#include "attestation/services/item.h"

#define KDS_DEFAULT_URL "https://kdsintf.amd.com"
#define NRAS_DEFAULT_URL "https://nras.attestation.nvidia.com"

#define NRAS_KEY_VARIABLE "CC_NRAS_KEY"
#define TIMEOUT_MAX_MS 3600000

static bool read_url(const char *given, const char *otherwise, const char *what, cc_base_url *out,
                     cc_error *err) {
    return cc_base_url_parse(given != NULL ? given : otherwise, what, out, err);
}

static void cut_suffix(cc_base_url *url, const char *suffix) {
    char *found = strstr(url->text, suffix);
    if (found != NULL && strcmp(found, suffix) == 0) {
        *found = '\0';
    }
}

static bool read_urls(cc_services *services, const cc_services_options *options, cc_error *err) {
    if (!read_url(options->kds_url, KDS_DEFAULT_URL, "the KDS URL", &services->kds, err) ||
        !read_url(options->pcs_url, CC_PCS_DEFAULT_URL, "the PCS URL", &services->pcs, err) ||
        !read_url(options->nras_url, NRAS_DEFAULT_URL, "the NRAS URL", &services->nras, err)) {
        return false;
    }
    /* The vendors' own tools are configured with these longer forms. */
    cut_suffix(&services->kds, "/vcek/v1");
    cut_suffix(&services->pcs, "/sgx/certification/v4");
    cut_suffix(&services->pcs, "/tdx/certification/v4");
    cut_suffix(&services->nras, "/v4/attest/gpu");
    return services->nras.tls || services->nras.loopback ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "the NRAS URL must be https: nothing but TLS vouches for its key set");
}

static bool read_nras_key(cc_services *services, cc_error *err) {
    const char *key = secure_getenv(NRAS_KEY_VARIABLE);
    if (key == NULL || key[0] == '\0') {
        return true;
    }
    for (const char *at = key; *at != '\0'; at++) {
        if (*at <= ' ' || *at > '~') {
            return CC_FAIL(err, CC_ERR_USAGE,
                           NRAS_KEY_VARIABLE " must be printable ASCII, without spaces");
        }
    }
    return cc_buffer_printf(&services->nras_authorization, err, "Authorization: Bearer %s", key);
}

static bool copy_setting(const char *text, char **out, cc_error *err) {
    *out = text != NULL ? strdup(text) : NULL;
    return text == NULL || *out != NULL || CC_FAIL_MEMORY(err);
}

static bool copy_path(const char *path, const char *what, char **out, cc_error *err) {
    return path != NULL && path[0] == '\0' ? CC_FAIL(err, CC_ERR_USAGE, "%s is empty", what)
                                           : copy_setting(path, out, err);
}

bool cc_services_new(const cc_services_options *options, cc_services **out, cc_error *err) {
    if (options->timeout_ms < 0 || options->timeout_ms > TIMEOUT_MAX_MS) {
        return CC_FAIL(err, CC_ERR_USAGE, "the time-out must be from 0 to %d ms", TIMEOUT_MAX_MS);
    }
    CC_AUTO(cc_services) *services = calloc(1, sizeof *services);
    if (services == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    services->nras_named = options->nras_url != NULL;
    services->offline = options->offline;
    services->timeout_ms = options->timeout_ms != 0 ? options->timeout_ms : CC_SERVICES_TIMEOUT_MS;
    if (!read_urls(services, options, err) || !read_nras_key(services, err) ||
        !copy_setting(options->proxy, &services->proxy, err) ||
        !copy_path(options->ca_file, "the CA file's name", &services->ca_file, err) ||
        !copy_path(options->cache_dir, "the cache folder's name", &services->cache_dir, err) ||
        !copy_path(options->bundle_dir, "the bundle's name", &services->bundle_dir, err)) {
        return false;
    }
    *out = CC_MOVE(services);
    return true;
}

void cc_services_free(cc_services *services) {
    if (services == NULL) {
        return;
    }
    free(services->proxy);
    free(services->ca_file);
    free(services->cache_dir);
    free(services->bundle_dir);
    cc_buffer_drop(&services->nras_authorization);
    free(services);
}

void cc_fetched_drop(cc_fetched *item) {
    cc_buffer_drop(&item->body);
    cc_buffer_drop(&item->issuer_chain);
    cc_buffer_drop(&item->warning);
}
