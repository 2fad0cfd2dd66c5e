/* What a registry or a user says about an image: documents, challenges and references. */
#include "host/image/manifest.h"

#include <string.h>

#include "host/image/description.h"
#include "host/image/registry/challenge.h"
#include "host/image/registry/reference.h"
#include "tests/fuzz/fuzz.h"

static bool load_next(void *document, const cc_oci_descriptor *descriptor, json_t **out,
                      cc_error *err) {
    (void)err;
    if (strstr(cc_oci_digest_path(&descriptor->digest).text, "..") != NULL) {
        abort();
    }
    *out = json_incref(json_object_get(document, "next") ?: document);
    return true;
}

static void try_documents(cc_bytes text) {
    CC_AUTO(json_t) *document = NULL;
    CC_AUTO(json_t) *config = NULL;
    cc_oci_manifest manifest;
    cc_oci_digest diff_id;
    cc_error err;
    if (cc_json_parse(text, "it", &document, &err)) {
        const char *ref = json_string_value(json_object_get(document, "ref"));
        (void)!cc_oci_find_manifest(document, ref, load_next, document, &manifest, &err);
        (void)(cc_oci_config_read(document, 1, &diff_id, &config, &err) &&
               cc_image_config_check(config, &err));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_documents((cc_bytes){data, size});
    CC_AUTO_FREE char *text = strndup((const char *)data, size);
    cc_registry_challenge challenge;
    cc_reference reference;
    cc_error err;
    (void)!cc_registry_challenge_parse(text, &challenge, &err);
    if (cc_reference_parse(text, &reference, &err) &&
        (strpbrk(reference.host, "/@?#\\") != NULL || strstr(reference.repository, "/.") != NULL)) {
        abort();
    }
    return 0;
}
