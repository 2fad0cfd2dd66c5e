/* Two readers are stacked, one to decompress and one for tar, so that the bytes between them can
 * be counted and hashed. */
#include "host/image/unpack/layer.h"

#include <inttypes.h>
#include <string.h>

#include "host/image/unpack/entry.h"

typedef struct {
    const cc_layer *layer;
    cc_spool *spool;
    cc_budget *budget;
    cc_archive *decompressor;
    bool is_empty;
    cc_oci_check check;
    bool failed; /* In a callback, which has filled `err`. */
    cc_error *err;
    uint8_t expanded[CC_SPOOL_PIECE];
    uint8_t contents[CC_SPOOL_PIECE];
} reading;

static void reading_drop(reading **owner) {
    if (*owner != NULL) {
        (void)archive_free((*owner)->decompressor);
        cc_oci_check_drop(&(*owner)->check);
        free(*owner);
    }
}

static bool fail(reading *self, cc_archive *archive) {
    if (!self->failed) {
        cc_error_set(self->err, CC_ERR_MALFORMED,
                     "it is not a whole tar archive, plain or in gzip, zstd or xz (%s)",
                     cc_tar_problem(archive));
    }
    self->failed = true;
    return false;
}

static bool spend(const cc_budget *budget, uint64_t *spent, uint64_t bytes, cc_error *err) {
    if (bytes > budget->limit - *spent) {
        return CC_FAIL(err, CC_ERR_LIMIT,
                       "the image expands to over %" PRIu64 " MiB: if that is right, give a "
                       "larger --max-size",
                       budget->limit >> 20);
    }
    *spent += bytes;
    return true;
}

static la_ssize_t read_source(cc_archive *archive, void *context, const void **data) {
    (void)archive;
    reading *self = context;
    cc_bytes piece = {0};
    self->failed = self->failed || !self->layer->read(self->layer->context, &piece, self->err);
    *data = piece.data;
    return self->failed ? -1 : (la_ssize_t)piece.len;
}

static la_ssize_t read_expanded(cc_archive *archive, void *context, const void **data) {
    (void)archive;
    reading *self = context;
    la_ssize_t len = self->is_empty ? 0
                                    : archive_read_data(self->decompressor, self->expanded,
                                                        sizeof self->expanded);
    if (len < 0) {
        (void)fail(self, self->decompressor);
    }
    cc_bytes piece = {self->expanded, (size_t)len};
    self->failed =
        self->failed || !spend(self->budget, &self->budget->stream_bytes, piece.len, self->err) ||
        (self->layer->diff_id != NULL && !cc_oci_check_add(&self->check, piece, self->err));
    *data = piece.data;
    return self->failed ? -1 : len;
}

static bool open_decompressor(reading *self) {
    cc_archive *archive = self->decompressor = archive_read_new();
    /* Anything but OK means that libarchive would run another program. */
    if (archive == NULL || archive_read_support_filter_gzip(archive) != ARCHIVE_OK ||
        archive_read_support_filter_zstd(archive) != ARCHIVE_OK ||
        archive_read_support_filter_xz(archive) != ARCHIVE_OK ||
        archive_read_support_format_raw(archive) != ARCHIVE_OK ||
        archive_read_support_format_empty(archive) != ARCHIVE_OK ||
        archive_read_open(archive, self, NULL, read_source, NULL) != ARCHIVE_OK) {
        return fail(self, archive);
    }
    if (archive_filter_count(archive) > 2) { /* The source counts as one. */
        return CC_FAIL(self->err, CC_ERR_LIMIT, "it is compressed more than once");
    }
    cc_archive_entry *entry = NULL;
    int status = archive_read_next_header(archive, &entry);
    self->is_empty = status == ARCHIVE_EOF;
    return status == ARCHIVE_OK || self->is_empty || fail(self, archive);
}

static bool spool_contents(reading *self, cc_archive *tar, cc_archive_entry *entry,
                           cc_extent *out) {
    *out = (cc_extent){.offset = self->spool->size};
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != NULL) {
        return true;
    }
    uint64_t size = (uint64_t)archive_entry_size(entry);
    if (!spend(self->budget, &self->budget->file_bytes, size, self->err)) {
        return false;
    }
    while (out->size < size) {
        size_t want = size - out->size < CC_SPOOL_PIECE ? size - out->size : CC_SPOOL_PIECE;
        la_ssize_t len = archive_read_data(tar, self->contents, want);
        if (len < 0) {
            return fail(self, tar);
        }
        if (len == 0) { /* A sparse file that ends in a hole. */
            memset(self->contents, 0, want);
            len = (la_ssize_t)want;
        }
        if (!cc_spool_append(self->spool, (cc_bytes){self->contents, (size_t)len}, self->err)) {
            return false;
        }
        out->size += (uint64_t)len;
    }
    return true;
}

/* In the C locale libarchive warns of each name that is not ASCII, and gives its bytes. */
static bool is_header(cc_archive *tar, int status) {
    return status == ARCHIVE_OK ||
           (status == ARCHIVE_WARN && strstr(cc_tar_problem(tar), "can't be converted") != NULL);
}

static bool read_entries(reading *self, cc_tree *tree) {
    CC_AUTO(cc_archive) *tar = archive_read_new();
    if (tar == NULL || archive_read_support_format_tar(tar) != ARCHIVE_OK ||
        archive_read_support_format_empty(tar) != ARCHIVE_OK ||
        archive_read_open(tar, self, NULL, read_expanded, NULL) != ARCHIVE_OK) {
        return fail(self, tar);
    }
    cc_archive_entry *entry = NULL;
    for (int status; (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF;) {
        if (!is_header(tar, status) || archive_entry_pathname(entry) == NULL) {
            return fail(self, tar);
        }
        cc_extent contents;
        if (!spool_contents(self, tar, entry, &contents) ||
            !cc_entry_apply(entry, contents, self->layer->diff_id != NULL, tree, self->err)) {
            return CC_FAIL_CONTEXT(self->err, "%.200s", archive_entry_pathname(entry));
        }
    }
    return true;
}

/* The digest also covers what follows the last entry. */
static bool read_to_end(reading *self) {
    const void *ignored = NULL;
    while (read_expanded(NULL, self, &ignored) > 0) {
    }
    return !self->failed;
}

bool cc_layer_apply(const cc_layer *layer, cc_tree *tree, cc_spool *spool, cc_budget *budget,
                    cc_error *err) {
    CC_AUTO(reading) *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    self->layer = layer;
    self->spool = spool;
    self->budget = budget;
    self->err = err;
    cc_tree_begin_layer(tree);
    return (layer->diff_id == NULL || cc_oci_check_begin(&self->check, layer->diff_id, err)) &&
           open_decompressor(self) && read_entries(self, tree) && read_to_end(self) &&
           (layer->diff_id == NULL || cc_oci_check_end(&self->check, err) ||
            CC_FAIL_CONTEXT(err, "after decompression"));
}
