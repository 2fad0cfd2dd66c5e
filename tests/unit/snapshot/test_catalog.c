#include "host/broker/access/quota.h"
#include "host/broker/snapshot/catalog.h"
#include "host/broker/snapshot/collect.h"
#include "tests/unit/snapshot/fixture.h"

static const cc_caller owner = {CC_OWNER_TENANT, CC_OWNER_USER, .role = CC_ROLE_MEMBER};

typedef struct {
    cc_snapshot draft;
    cc_snapshot_writer_options options;
    cc_snapshot_reader reader;
    cc_sealed_snapshot sealed;
} save;

static void save_drop(save *s) {
    cc_snapshot_reader_drop(&s->reader);
    cc_sealed_snapshot_drop(&s->sealed);
}

static bool find(void *context, cc_object *chunk, bool *found, cc_error *err) {
    return cc_catalog_find_chunk(context, chunk, found, err);
}

/* Seals the model, short of the commit. With a name it will be listed. */
static bool begin_save(const fixture *f, cc_state *state, const char *sandbox, const char *name,
                       save *s, cc_error *err) {
    s->options = plain_options(&s->reader);
    s->options.find = find;
    s->options.context = state;
    s->draft = (cc_snapshot){.id = s->options.id.text,
                             .lineage = "line",
                             .tenant = owner.tenant,
                             .user = owner.user,
                             .sandbox = sandbox,
                             .image_id = "image",
                             .name = name,
                             .listed = name != NULL};
    return cc_catalog_begin(state, &s->draft, &s->options.max_stored, err) &&
           cc_store_open_folder(f->store.text, &s->reader.store, err) &&
           cc_catalog_seal(state, "line", &s->reader.seal, err) &&
           seal_model(f, &s->options, &s->sealed, err);
}

static bool commit(const cc_state *state, const save *s, cc_error *err) {
    return cc_catalog_commit(state, &s->draft, &s->sealed,
                             s->draft.listed ? CC_STANDING_AHEAD : CC_STANDING_EXACT, err);
}

static void whole_save(const fixture *f, cc_state *state, const char *sandbox, const char *name,
                       save *s) {
    cc_error err;
    ASSERT_OK(begin_save(f, state, sandbox, name, s, &err) && commit(state, s, &err));
}

/* Returns the number of objects that are left. */
static size_t collect_all(const fixture *f, const cc_state *state) {
    cc_error err;
    CC_AUTO(cc_store) *store = NULL;
    ASSERT_OK(cc_store_open_folder(f->store.text, &store, &err));
    cc_snapshot_id id = {""};
    for (bool found = true; found;) {
        ASSERT_OK(cc_collect_next(state->database, &id, &found, &err));
        ASSERT_OK(!found || cc_collect(state->database, store, &id, &err));
    }
    return count_objects(f);
}

#define SET_UP                                                                                     \
    fixture *f = *fixture_state;                                                                   \
    cc_error err;                                                                                  \
    CC_AUTO(cc_state) state = {0};                                                                 \
    CC_AUTO(save) first = {0};                                                                     \
    CC_AUTO(save) second = {0};                                                                    \
    ASSERT_OK(cc_state_open(f->home.text, &state, &err));                                          \
    scribble(&f->model, 0, DISK_BLOCKS)

static void a_lineage_shares_chunks_and_the_rest_is_collected(void **fixture_state) {
    SET_UP;
    whole_save(f, &state, "a", "one", &first);
    scribble(&f->model, 0, 1);
    whole_save(f, &state, "b", NULL, &second);
    assert_int_equal(collect_all(f, &state), 7 + 2);
    ASSERT_OK(cc_catalog_unlist(&state, first.draft.id, &err));
    assert_int_equal(collect_all(f, &state), 7);
    assert_reads_as_model(f, &second.reader, &second.sealed.root);
    ASSERT_OK(cc_catalog_release(&state, "b", &err));
    assert_int_equal(collect_all(f, &state), 0);
    assert_int_equal(rmdir(f->store.text), 0);
}

static void the_collector_spares_what_a_running_save_shares(void **fixture_state) {
    SET_UP;
    whole_save(f, &state, "a", NULL, &first);
    ASSERT_OK(begin_save(f, &state, "b", NULL, &second, &err));
    assert_true(second.sealed.stored < CC_WINDOW_SIZE);
    ASSERT_OK(cc_catalog_release(&state, "a", &err));
    assert_int_equal(collect_all(f, &state), 7 + 1);
    ASSERT_OK(commit(&state, &second, &err));
    assert_int_equal(collect_all(f, &state), 7);
    assert_reads_as_model(f, &second.reader, &second.sealed.root);
}

static void a_later_save_neither_shares_nor_delays_the_retired(void **fixture_state) {
    SET_UP;
    CC_AUTO(save) third = {0};
    whole_save(f, &state, "a", NULL, &first);
    memset(f->model.present, false, DISK_BLOCKS);
    whole_save(f, &state, "a", NULL, &second);
    memset(f->model.present, true, DISK_BLOCKS);
    ASSERT_OK(begin_save(f, &state, "b", NULL, &third, &err));
    assert_int_equal(collect_all(f, &state), 1 + 7);
    assert_reads_as_model(f, &third.reader, &third.sealed.root);
}

static void a_chunk_that_the_store_lost_or_spoilt_is_written_again(void **fixture_state) {
    SET_UP;
    whole_save(f, &state, "a", NULL, &first);
    assert_int_equal(unlink(object_path(f, &first.sealed.manifest.extents[2].chunk).text), 0);
    ASSERT_OK(cc_file_write_existing(object_path(f, &first.sealed.manifest.extents[3].chunk).text,
                                     cc_bytes_of_text("spoilt"), &err));
    whole_save(f, &state, "a", NULL, &second);
    assert_reads_as_model(f, &second.reader, &second.sealed.root);
}

static void an_interrupted_save_leaves_the_last_whole_one(void **fixture_state) {
    SET_UP;
    CC_AUTO(cc_snapshot_hold) hold = {0};
    whole_save(f, &state, "a", NULL, &first);
    scribble(&f->model, 0, DISK_BLOCKS);
    ASSERT_OK(begin_save(f, &state, "a", NULL, &second, &err));
    ASSERT_OK(
        cc_database_run(state.database,
                        "INSERT INTO sandboxes (id, tenant, creator, lineage, state, created_ms,"
                        "  running_ms, end_ms) VALUES ('a', '', '', '', 'running', 0, 0, 0)",
                        json_array(), NULL, &err));
    ASSERT_OK(cc_catalog_hold(&state, "ended", first.draft.id, &err));
    ASSERT_OK(cc_catalog_recover(&state, &err));
    ASSERT_FAILS(commit(&state, &second, &err), CC_ERR_NOT_FOUND, "not found");
    assert_int_equal(collect_all(f, &state), 7);
    ASSERT_OK(cc_catalog_held(&state, "a", &hold, &err));
    ASSERT_OK(read_disk(f, &first.reader, &hold.snapshot.root, &err));
    assert_string_equal(hold.snapshot.id, first.draft.id);
    assert_false(hold.exact); /* Its pause was never recorded. */
    ASSERT_OK(cc_catalog_release(&state, "a", &err));
    assert_int_equal(collect_all(f, &state), 0);
}

static bool database_files_hold(const fixture *f, const char *text) {
    const char *const names[] = {"state.db", "state.db-wal"};
    cc_error err;
    CC_AUTO(cc_buffer) all = {0};
    for (size_t i = 0; i < CC_COUNT(names); i++) {
        cc_path path;
        ASSERT_OK(cc_path_format(&path, &err, "%s/%s", f->home.text, names[i]));
        ASSERT_OK(cc_file_read(path.text, CC_BUFFER_MAX, &all, &err));
    }
    return memmem(all.data, all.len, text, strlen(text)) != NULL;
}

static void the_key_goes_with_the_last_snapshot(void **fixture_state) {
    SET_UP;
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_seal) *seal = NULL;
    whole_save(f, &state, "a", "one", &first);
    whole_save(f, &state, "b", NULL, &second);
    ASSERT_OK(cc_database_get(state.database, "SELECT * FROM lineages", json_array(), &row, &err));
    ASSERT_OK(cc_catalog_unlist(&state, first.draft.id, &err));
    bool is_file = !cc_database_is_shared(state.database);
    assert_true(!is_file || database_files_hold(f, cc_json_text(row, "sealed")));
    ASSERT_OK(cc_catalog_release(&state, "b", &err));
    assert_false(is_file && database_files_hold(f, cc_json_text(row, "sealed")));
    ASSERT_FAILS(cc_catalog_seal(&state, "line", &seal, &err), CC_ERR_NOT_FOUND, "not found");
}

static void deleting_spares_a_sandbox_that_is_paused_there(void **fixture_state) {
    SET_UP;
    whole_save(f, &state, "a", "one", &first);
    ASSERT_OK(cc_catalog_hold(&state, "b", first.draft.id, &err));
    ASSERT_OK(cc_catalog_unlist(&state, first.draft.id, &err));
    assert_int_equal(collect_all(f, &state), 7);
    ASSERT_OK(cc_catalog_release(&state, "b", &err));
    ASSERT_FAILS(cc_catalog_hold(&state, "c", first.draft.id, &err), CC_ERR_NOT_FOUND, "");
}

static bool finds(const cc_state *state, cc_caller caller, const char *reference, const save *s) {
    cc_error err;
    CC_AUTO(cc_snapshot) found = {0};
    return cc_catalog_find(state, &caller, reference, &found, &err) &&
           strcmp(found.id, s->draft.id) == 0;
}

static void names_move_and_strangers_find_nothing(void **fixture_state) {
    SET_UP;
    whole_save(f, &state, "a", "one", &first);
    whole_save(f, &state, "a", "one", &second);
    assert_true(finds(&state, owner, "one:default", &second));
    assert_true(finds(&state, owner, first.draft.id, &first));
    cc_caller other = {CC_OWNER_TENANT, "other", .role = CC_ROLE_MEMBER};
    assert_false(finds(&state, other, first.draft.id, &first));
    other.role = CC_ROLE_ADMIN;
    assert_true(finds(&state, other, first.draft.id, &first));
    assert_false(finds(&state, other, "one", &second));
    assert_false(finds(&state, (cc_caller){"other", CC_OWNER_USER, .role = CC_ROLE_OPERATOR},
                       first.draft.id, &first));
}

static void set_quotas(const cc_state *state, int count, int mib) {
    cc_error err;
    CC_AUTO(json_t) *quotas = json_pack("{s:i, s:i}", "snapshots", count, "snapshotMB", mib);
    ASSERT_OK(cc_quotas_change(state->database, owner.tenant, quotas, &err));
}

static void quotas_hold_also_for_saves_at_once(void **fixture_state) {
    SET_UP;
    CC_AUTO(save) third = {0};
    set_quotas(&state, 2, 8);
    ASSERT_OK(begin_save(f, &state, "a", "one", &first, &err));
    ASSERT_OK(begin_save(f, &state, "b", "two", &second, &err));
    ASSERT_FAILS(begin_save(f, &state, "c", NULL, &third, &err), CC_ERR_LIMIT, "snapshots");
    ASSERT_OK(commit(&state, &first, &err));
    ASSERT_FAILS(commit(&state, &second, &err), CC_ERR_LIMIT, "snapshotMB");
    ASSERT_OK(cc_catalog_abandon(&state, second.draft.id, &err));
    assert_int_equal(collect_all(f, &state), 7);
    whole_save(f, &state, "c", NULL, &third); /* Shared chunks count once. */
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_lineage_shares_chunks_and_the_rest_is_collected),
        TEST(the_collector_spares_what_a_running_save_shares),
        TEST(a_later_save_neither_shares_nor_delays_the_retired),
        TEST(a_chunk_that_the_store_lost_or_spoilt_is_written_again),
        TEST(an_interrupted_save_leaves_the_last_whole_one),
        TEST(the_key_goes_with_the_last_snapshot),
        TEST(deleting_spares_a_sandbox_that_is_paused_there),
        TEST(names_move_and_strangers_find_nothing),
        TEST(quotas_hold_also_for_saves_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
