#include "tests/unit/snapshot/fixture.h"

#include <glob.h>

#include "common/openssl.h"

int fixture_set_up(void **state) {
    cc_error err;
    fixture *f = *state = calloc(1, sizeof *f);
    assert_non_null(f);
    ASSERT_OK(cc_path_format(&f->home, &err, "/tmp/cc-snapshot-XXXXXX"));
    assert_non_null(mkdtemp(f->home.text));
    ASSERT_OK(cc_path_format(&f->store, &err, "%s/store", f->home.text));
    return 0;
}

int fixture_tear_down(void **state) {
    cc_error err;
    CC_AUTO_FREE fixture *f = *state;
    return cc_folder_remove(f->home.text, &err) ? 0 : -1;
}

void open_reader(const fixture *f, uint8_t key_byte, cc_snapshot_reader *out) {
    cc_error err;
    uint8_t key[CC_LINEAGE_KEY_SIZE];
    memset(key, key_byte, sizeof key);
    ASSERT_OK(cc_store_open_folder(f->store.text, &out->store, &err));
    ASSERT_OK(cc_seal_new(CC_BYTES_OF(key), &out->seal, &err));
}

cc_snapshot_writer_options plain_options(cc_snapshot_reader *reader) {
    static const cc_snapshot_manifest empty;
    cc_error err;
    cc_snapshot_writer_options options = {
        .reader = reader, .base = &empty, .max_sent = UINT64_MAX, .max_stored = UINT64_MAX};
    ASSERT_OK(cc_snapshot_id_new(&options.id, &err));
    return options;
}

void scribble(disk *model, size_t first, size_t count) {
    cc_error err;
    ASSERT_OK(cc_random(model->bytes + first * CC_BLOCK_SIZE, count * CC_BLOCK_SIZE, &err));
    memset(model->present + first, true, count);
}

bool seal_model(const fixture *f, const cc_snapshot_writer_options *options,
                cc_sealed_snapshot *out, cc_error *err) {
    CC_AUTO(cc_snapshot_writer) *writer = NULL;
    CC_AUTO(json_t) *notes = json_pack("{s:i}", "answer", 42);
    bool ok = cc_snapshot_writer_new(options, &writer, err) &&
              cc_snapshot_writer_part(writer, "disk", false, err);
    for (size_t at = 0; ok && at < sizeof f->model.bytes; at += CC_BLOCK_SIZE) {
        ok =
            !f->model.present[at / CC_BLOCK_SIZE] ||
            cc_snapshot_writer_put(writer, at, (cc_bytes){f->model.bytes + at, CC_BLOCK_SIZE}, err);
    }
    return ok && cc_snapshot_writer_finish(writer, notes, out, err);
}

static bool into_disk(void *context, uint64_t offset, cc_bytes bytes, cc_error *err) {
    (void)err;
    disk *target = context;
    size_t first = offset / CC_BLOCK_SIZE;
    assert_true(offset + bytes.len <= sizeof target->bytes);
    assert_null(memchr(target->present + first, true, DISK_BLOCKS - first)); /* It ascends. */
    memcpy(target->bytes + offset, bytes.data, bytes.len);
    memset(target->present + first, true, bytes.len / CC_BLOCK_SIZE);
    return true;
}

bool read_disk(fixture *f, cc_snapshot_reader *reader, const cc_object *root, cc_error *err) {
    CC_AUTO(cc_snapshot_manifest) manifest = {0};
    memset(&f->read_back, 0, sizeof f->read_back);
    return cc_snapshot_read_manifest(reader, root, &manifest, err) &&
           cc_snapshot_read_part(reader, &manifest, cc_snapshot_manifest_part(&manifest, "disk"),
                                 into_disk, &f->read_back, err);
}

void assert_reads_as_model(fixture *f, cc_snapshot_reader *reader, const cc_object *root) {
    cc_error err;
    ASSERT_OK(read_disk(f, reader, root, &err));
    assert_true(memcmp(&f->model, &f->read_back, sizeof f->model) == 0);
}

cc_path object_path(const fixture *f, const cc_object *object) {
    cc_error err;
    cc_path path;
    char name[CC_OBJECT_NAME_TEXT_SIZE];
    ASSERT_OK(cc_path_format(&path, &err, "%s/%s/%s", f->store.text, object->writer.text,
                             cc_hex_encode(CC_BYTES_OF(object->name), name)));
    return path;
}

size_t count_objects(const fixture *f) {
    cc_error err;
    cc_path pattern;
    glob_t found = {0};
    ASSERT_OK(cc_path_format(&pattern, &err, "%s/*/*", f->store.text));
    size_t count = glob(pattern.text, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}
