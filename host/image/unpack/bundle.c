#include "host/image/unpack/bundle.h"

#include <inttypes.h>
#include <string.h>

#include "host/image/manifest.h"
#include "host/image/unpack/layer.h"

#define OCI_MARKER "oci-layout"
#define OCI_INDEX "index.json"
#define DOCKER_LIST "manifest.json"

typedef struct {
    cc_extent config;
    cc_extent layers[CC_OCI_LAYERS_MAX];
    size_t layer_count;
} parts;

static bool has(const cc_bundle *bundle, const char *path) {
    return cc_tree_find(bundle->files, path, false) != NULL;
}

bool cc_bundle_is_image(const cc_bundle *bundle) {
    return !has(bundle, "bin") && !has(bundle, "usr") &&
           (has(bundle, OCI_MARKER) || has(bundle, DOCKER_LIST) || has(bundle, "repositories"));
}

static bool find_file(const cc_bundle *bundle, const char *path, cc_extent *out, cc_error *err) {
    const cc_inode *file = cc_tree_find(bundle->files, path, true);
    if (file == NULL || !S_ISREG(file->mode)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the image lacks its file %.200s", path);
    }
    *out = file->contents;
    return true;
}

static bool check_file(const cc_bundle *bundle, cc_extent rest, const cc_oci_digest *digest,
                       cc_error *err) {
    CC_AUTO(cc_oci_check) check = {0};
    uint8_t room[CC_SPOOL_PIECE];
    bool going = cc_oci_check_begin(&check, digest, err);
    for (cc_bytes piece; going && rest.size > 0;) {
        going = cc_spool_read(bundle->spool, &rest, room, &piece, err) &&
                cc_oci_check_add(&check, piece, err);
    }
    return going && cc_oci_check_end(&check, err);
}

static bool find_blob(const cc_bundle *bundle, const cc_oci_descriptor *blob, cc_extent *out,
                      cc_error *err) {
    cc_path path = cc_oci_digest_path(&blob->digest);
    if (!find_file(bundle, path.text, out, err)) {
        return false;
    }
    if (out->size != blob->size) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s should have %" PRIu64 " bytes but has %" PRIu64,
                       path.text, blob->size, out->size);
    }
    return check_file(bundle, *out, &blob->digest, err);
}

static bool parse_file(const cc_bundle *bundle, cc_extent rest, const char *what, json_t **out,
                       cc_error *err) {
    if (rest.size > CC_OCI_DOCUMENT_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "%s is over %zu MiB", what, CC_OCI_DOCUMENT_MAX >> 20);
    }
    CC_AUTO(cc_buffer) text = {0};
    uint8_t room[CC_SPOOL_PIECE];
    for (cc_bytes piece; rest.size > 0;) {
        if (!cc_spool_read(bundle->spool, &rest, room, &piece, err) ||
            !cc_buffer_append(&text, piece, err)) {
            return false;
        }
    }
    return cc_json_parse(cc_buffer_bytes(&text), what, out, err);
}

static bool load_file(const cc_bundle *bundle, const char *path, json_t **out, cc_error *err) {
    cc_extent file;
    return find_file(bundle, path, &file, err) && parse_file(bundle, file, path, out, err);
}

static bool load_blob(void *bundle, const cc_oci_descriptor *blob, json_t **out, cc_error *err) {
    cc_extent file;
    return find_blob(bundle, blob, &file, err) &&
           parse_file(bundle, file, blob->digest.text, out, err);
}

static bool find_in_layout(cc_bundle *bundle, json_t *index, parts *out, cc_error *err) {
    cc_oci_manifest manifest;
    if (!cc_oci_find_manifest(index, bundle->ref, load_blob, bundle, &manifest, err)) {
        return false;
    }
    /* A manifest may name one large layer many times. */
    uint64_t total = 0;
    for (size_t i = 0; i < manifest.layer_count; i++) {
        total += manifest.layers[i].size;
        if (total > bundle->max_size) {
            return CC_FAIL(err, CC_ERR_LIMIT, "the image's layers are larger than --max-size");
        }
        if (!find_blob(bundle, &manifest.layers[i], &out->layers[i], err)) {
            return CC_FAIL_CONTEXT(err, "layer %zu", i + 1);
        }
    }
    out->layer_count = manifest.layer_count;
    return find_blob(bundle, &manifest.config, &out->config, err) ||
           CC_FAIL_CONTEXT(err, "the configuration");
}

static bool has_tag(const json_t *image, const char *ref) {
    const json_t *tags = json_object_get(image, "RepoTags");
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));
        if (tag != NULL && cc_oci_name_matches(tag, ref)) {
            return true;
        }
    }
    return false;
}

static bool choose_saved(const json_t *list, const char *ref, json_t **out, cc_error *err) {
    size_t matches = 0;
    CC_AUTO(cc_buffer) names = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *image = json_array_get(list, i);
        const char *tag = json_string_value(json_array_get(json_object_get(image, "RepoTags"), 0));
        if (!cc_buffer_printf(&names, err, " %s", tag != NULL ? tag : "(untagged)")) {
            return false;
        }
        if (ref == NULL || has_tag(image, ref)) {
            *out = image;
            matches++;
        }
    }
    return matches == 1 ||
           CC_FAIL(err, CC_ERR_USAGE, "choose one of the archive's images with --ref:%s",
                   cc_buffer_text(&names));
}

/* `docker save` names its configuration after the digest: HEX.json, or blobs/sha256/HEX. */
static bool check_saved_config(const cc_bundle *bundle, const char *path, cc_extent file,
                               cc_error *err) {
    const char *slash = strrchr(path, '/');
    const char *name = slash != NULL ? slash + 1 : path;
    const char *colon = strchr(name, ':');
    cc_oci_digest written;
    cc_oci_digest digest;
    (void)snprintf(written.text, sizeof written.text, "sha256:%.64s",
                   colon != NULL ? colon + 1 : name);
    return (cc_oci_digest_parse(written.text, &digest, err) &&
            check_file(bundle, file, &digest, err)) ||
           CC_FAIL_CONTEXT(err, "the configuration");
}

/* Here the layers have no digests but those in the configuration. */
static bool find_in_saved(const cc_bundle *bundle, parts *out, cc_error *err) {
    CC_AUTO(json_t) *list = NULL;
    if (has(bundle, DOCKER_LIST) && !load_file(bundle, DOCKER_LIST, &list, err)) {
        return false;
    }
    if (json_array_size(list) == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "it lists no image, in the way of an OCI layout or of `docker save` since "
                       "Docker 1.10");
    }
    json_t *image = NULL;
    const char *config = NULL;
    json_t *layers = NULL;
    if (!choose_saved(list, bundle->ref, &image, err) ||
        !cc_json_unpack(image, DOCKER_LIST, err, "{s:s,s:o}", "Config", &config, "Layers",
                        &layers)) {
        return false;
    }
    out->layer_count = json_array_size(layers);
    if (out->layer_count > CC_OCI_LAYERS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the image has over %d layers", CC_OCI_LAYERS_MAX);
    }
    for (size_t i = 0; i < out->layer_count; i++) {
        const char *path = json_string_value(json_array_get(layers, i));
        if (!find_file(bundle, path != NULL ? path : "", &out->layers[i], err)) {
            return false;
        }
    }
    return find_file(bundle, config, &out->config, err) &&
           check_saved_config(bundle, config, out->config, err);
}

/* Docker 25 and later write both forms, but leave an untagged image out of the index. */
static bool find_parts(cc_bundle *bundle, parts *out, cc_error *err) {
    CC_AUTO(json_t) *index = NULL;
    if (has(bundle, OCI_MARKER) && !load_file(bundle, OCI_INDEX, &index, err)) {
        return false;
    }
    return json_array_size(json_object_get(index, "manifests")) > 0
               ? find_in_layout(bundle, index, out, err)
               : find_in_saved(bundle, out, err);
}

typedef struct {
    const cc_bundle *bundle;
    cc_extent rest;
    uint64_t done;
    uint64_t total;
    uint8_t room[CC_SPOOL_PIECE];
} layer_reader;

static bool read_layer(void *context, cc_bytes *piece, cc_error *err) {
    layer_reader *self = context;
    if (!cc_spool_read(self->bundle->spool, &self->rest, self->room, piece, err)) {
        return false;
    }
    if (piece->len > 0) {
        self->done += piece->len;
        cc_report_progress(self->bundle->reporter, CC_STAGE_MERGE, self->done, self->total);
    }
    return true;
}

bool cc_bundle_merge(cc_bundle *bundle, cc_tree *root, json_t **config, cc_error *err) {
    parts image = {0};
    CC_AUTO(json_t) *document = NULL;
    CC_AUTO(json_t) *found = NULL;
    cc_oci_digest diff_ids[CC_OCI_LAYERS_MAX];
    if (!find_parts(bundle, &image, err) ||
        !parse_file(bundle, image.config, "the configuration", &document, err) ||
        !cc_oci_config_read(document, image.layer_count, diff_ids, &found, err)) {
        return false;
    }
    layer_reader reader = {.bundle = bundle};
    for (size_t i = 0; i < image.layer_count; i++) {
        reader.total += image.layers[i].size;
    }
    cc_budget budget = {.limit = bundle->max_size};
    for (size_t i = 0; i < image.layer_count; i++) {
        reader.rest = image.layers[i];
        cc_layer layer = {.read = read_layer, .context = &reader, .diff_id = &diff_ids[i]};
        if (!cc_layer_apply(&layer, root, bundle->spool, &budget, err)) {
            return CC_FAIL_CONTEXT(err, "layer %zu", i + 1);
        }
    }
    *config = CC_MOVE(found);
    return true;
}
