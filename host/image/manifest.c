#include "host/image/manifest.h"

#include <string.h>

#include "host/image/description.h"

static bool read_descriptor(json_t *value, cc_oci_descriptor *out, cc_error *err) {
    const char *digest = NULL;
    json_int_t size = 0;
    if (!cc_json_unpack(value, "a descriptor", err, "{s:s,s:I}", "digest", &digest, "size",
                        &size) ||
        !cc_oci_digest_parse(digest, &out->digest, err)) {
        return false;
    }
    out->size = (uint64_t)size;
    return out->size <= CC_IMAGE_SIZE_MAX ||
           CC_FAIL(err, CC_ERR_LIMIT, "%s is said to have %lld bytes", digest, size);
}

static bool is_our_platform(const json_t *platform) {
    return strcmp(cc_json_text(platform, "os"), "linux") == 0 &&
           strcmp(cc_json_text(platform, "architecture"), "amd64") == 0;
}

bool cc_oci_name_matches(const char *name, const char *ref) {
    size_t name_len = strlen(name);
    size_t ref_len = strlen(ref);
    if (ref_len >= name_len) {
        return strcmp(name, ref) == 0;
    }
    const char *end = name + (name_len - ref_len);
    return strcmp(end, ref) == 0 && (end[-1] == '/' || end[-1] == ':');
}

static const char *name_of(const json_t *entry) {
    const json_t *notes = json_object_get(entry, "annotations");
    const char *full = cc_json_text(notes, "io.containerd.image.name");
    return full[0] != '\0' ? full : cc_json_text(notes, "org.opencontainers.image.ref.name");
}

static bool is_candidate(const json_t *entry, const char *ref) {
    const json_t *platform = json_object_get(entry, "platform");
    return (!json_is_object(platform) || is_our_platform(platform)) &&
           (ref == NULL || cc_oci_name_matches(name_of(entry), ref));
}

/* amd64's variants, v1 to v4, need ever more of the processor. */
static const char *variant_of(const json_t *entry) {
    return cc_json_text(json_object_get(entry, "platform"), "variant");
}

static bool fail_listing(const json_t *entries, const char *problem, cc_error *err) {
    CC_AUTO(cc_buffer) list = {0};
    for (size_t i = 0; i < json_array_size(entries) && list.len < sizeof err->message; i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *platform = json_object_get(entry, "platform");
        if (!cc_buffer_printf(&list, err, "%s%s", i > 0 ? ", " : "", name_of(entry)) ||
            (platform != NULL &&
             !cc_buffer_printf(&list, err, "(%s/%s)", cc_json_text(platform, "os"),
                               cc_json_text(platform, "architecture")))) {
            return false;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "%s; it lists: %s", problem, cc_buffer_text(&list));
}

static bool choose(const json_t *entries, const char *ref, cc_oci_descriptor *out, cc_error *err) {
    json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (!is_candidate(entry, ref)) {
            continue;
        }
        if (best != NULL && strcmp(name_of(entry), name_of(best)) != 0 &&
            strcmp(cc_json_text(entry, "digest"), cc_json_text(best, "digest")) != 0) {
            return fail_listing(entries, "the index has several images: choose one with --ref",
                                err);
        }
        if (best == NULL || strcmp(variant_of(entry), variant_of(best)) < 0) {
            best = entry;
        }
    }
    if (best == NULL) {
        return fail_listing(entries,
                            ref != NULL ? "the index has no image of that name for linux/amd64"
                                        : "the index has no image for linux/amd64",
                            err);
    }
    return read_descriptor(best, out, err);
}

static bool read_layer(json_t *value, cc_oci_descriptor *out, cc_error *err) {
    const char *type = cc_json_text(value, "mediaType");
    if (strstr(type, ".tar") == NULL || strstr(type, "+encrypted") != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a layer is of the type \"%.100s\", not plain tar",
                       type);
    }
    return read_descriptor(value, out, err);
}

static bool read_manifest(const json_t *document, cc_oci_manifest *out, cc_error *err) {
    const json_t *layers = json_object_get(document, "layers");
    if (json_integer_value(json_object_get(document, "schemaVersion")) != 2 ||
        !json_is_array(layers)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "this is not an image's manifest of schema 2");
    }
    out->layer_count = json_array_size(layers);
    if (out->layer_count > CC_OCI_LAYERS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the image has over %d layers", CC_OCI_LAYERS_MAX);
    }
    for (size_t i = 0; i < out->layer_count; i++) {
        if (!read_layer(json_array_get(layers, i), &out->layers[i], err)) {
            return false;
        }
    }
    return read_descriptor(json_object_get(document, "config"), &out->config, err);
}

bool cc_oci_find_manifest(json_t *document, const char *ref, cc_oci_loader *load, void *context,
                          cc_oci_manifest *out, cc_error *err) {
    CC_AUTO(json_t) *current = json_incref(document);
    for (int depth = 0; json_object_get(current, "manifests") != NULL; depth++) {
        if (depth == CC_OCI_INDEX_DEPTH_MAX) {
            return CC_FAIL(err, CC_ERR_LIMIT, "indexes are nested over %d deep", depth);
        }
        cc_oci_descriptor next;
        if (!choose(json_object_get(current, "manifests"), depth == 0 ? ref : NULL, &next, err)) {
            return false;
        }
        json_decref(CC_MOVE(current));
        if (!load(context, &next, &current, err)) {
            return false;
        }
    }
    return read_manifest(current, out, err);
}

static bool read_env(const json_t *list, json_t *env, cc_error *err) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        const char *sign = text != NULL ? strchr(text, '=') : NULL;
        if (sign == NULL) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "entry %zu of ENV is not NAME=VALUE", i + 1);
        }
        if (json_object_setn_new(env, text, (size_t)(sign - text), json_string(sign + 1)) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}

bool cc_oci_config_read(json_t *document, size_t layer_count, cc_oci_digest *diff_ids,
                        json_t **config, cc_error *err) {
    if (!is_our_platform(document)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the image is for %.32s/%.32s: build or pull it with --platform linux/amd64",
                       cc_json_text(document, "os"), cc_json_text(document, "architecture"));
    }
    const json_t *ids = json_object_get(json_object_get(document, "rootfs"), "diff_ids");
    if (json_array_size(ids) != layer_count) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the manifest has %zu layers, and the configuration has %zu", layer_count,
                       json_array_size(ids));
    }
    for (size_t i = 0; i < layer_count; i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (!cc_oci_digest_parse(id != NULL ? id : "", &diff_ids[i], err)) {
            return false;
        }
    }
    const json_t *run = json_object_get(document, "config");
    const char *user = cc_json_text(run, "User");
    const char *workdir = cc_json_text(run, "WorkingDir");
    CC_AUTO(json_t) *made = NULL;
    if (!cc_json_pack(&made, err, "{s:{},s:s,s:s+}", "env", "user", user[0] != '\0' ? user : "root",
                      "workdir", workdir[0] == '/' || workdir[0] == '\0' ? "" : "/", workdir) ||
        !read_env(json_object_get(run, "Env"), json_object_get(made, "env"), err)) {
        return false;
    }
    *config = CC_MOVE(made);
    return true;
}
