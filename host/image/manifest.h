/* The JSON documents of the OCI image specification, and their Docker twins (schema 2). */
#ifndef CC_IMAGE_MANIFEST_H
#define CC_IMAGE_MANIFEST_H

#include "common/json.h"
#include "host/image/digest.h"

#define CC_OCI_DOCUMENT_MAX ((size_t)4 << 20)
#define CC_OCI_LAYERS_MAX 256
#define CC_OCI_INDEX_DEPTH_MAX 4

typedef struct {
    cc_oci_digest digest;
    uint64_t size;
} cc_oci_descriptor;

typedef struct {
    cc_oci_descriptor config;
    cc_oci_descriptor layers[CC_OCI_LAYERS_MAX];
    size_t layer_count;
} cc_oci_manifest;

/* Fetches a document, having checked its size and digest. */
typedef bool cc_oci_loader(void *context, const cc_oci_descriptor *descriptor, json_t **out,
                           cc_error *err);

/* Follows indexes from `document` to the manifest for linux/amd64. `ref` picks by name among the
 * images of the first index; without it, there must be only one. */
CC_MUST_USE bool cc_oci_find_manifest(json_t *document, const char *ref, cc_oci_loader *load,
                                      void *context, cc_oci_manifest *out, cc_error *err);

/* Whether `ref` is an image's full `name`, its end after a '/', or its tag. */
bool cc_oci_name_matches(const char *name, const char *ref);

/* Reads an image's configuration: our `config` (description.h), and each layer's digest after
 * decompression. It must be for linux/amd64, and for `layer_count` layers. */
CC_MUST_USE bool cc_oci_config_read(json_t *document, size_t layer_count, cc_oci_digest *diff_ids,
                                    json_t **config, cc_error *err);

#endif
