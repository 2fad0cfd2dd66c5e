#include "attestation/core/cache.h"
#include "tests/unit/unit.h"

static cc_error err;

static cc_fingerprint key_of(size_t number) {
    cc_fingerprint key;
    ASSERT_OK(cc_fingerprint_make("test", &CC_BYTES_OF(number), 1, &key, &err));
    return key;
}

static void count_release(void *alive) {
    (*(size_t *)alive)--;
}

/* How many values are left after `count` of `size` bytes went in. The first is held throughout. */
static size_t survivors(size_t count, size_t size) {
    size_t alive = 0;
    cc_cache *cache = NULL;
    cc_cache_entry *first = NULL;
    ASSERT_OK(cc_cache_new(&cache, &err));
    for (size_t i = 0; i < count; i++) {
        CC_AUTO(cc_cache_entry) *entry = NULL;
        cc_fingerprint key = key_of(i);
        assert_null(cc_cache_get(cache, &key));
        alive++;
        ASSERT_OK(cc_cache_put(cache, &key, &alive, count_release, size, &entry, &err));
        if (i == 0) {
            first = cc_cache_get(cache, &key);
            assert_ptr_equal(first, entry);
        }
    }
    size_t left = alive;
    cc_cache_free(cache);
    assert_int_equal(alive, 1);
    assert_ptr_equal(cc_cache_entry_value(first), &alive);
    cc_cache_entry_release(first);
    assert_int_equal(alive, 0);
    return left;
}

static void is_bounded_in_entries_and_in_bytes(void **state) {
    (void)state;
    assert_int_equal(survivors(500, 0), 500);
    assert_in_range(survivors(20000, 0), 4000, 4097);
    assert_in_range(survivors(200, 1 << 20), 16, 33);
}

static void fingerprints_keep_their_parts_apart(void **state) {
    (void)state;
    const cc_bytes one[] = {cc_bytes_of_text("ab"), cc_bytes_of_text("c")};
    const cc_bytes other[] = {cc_bytes_of_text("a"), cc_bytes_of_text("bc")};
    cc_fingerprint keys[3];
    ASSERT_OK(cc_fingerprint_make("x", one, 2, &keys[0], &err) &&
              cc_fingerprint_make("x", other, 2, &keys[1], &err) &&
              cc_fingerprint_make("y", one, 2, &keys[2], &err));
    assert_memory_not_equal(&keys[0], &keys[1], sizeof keys[0]);
    assert_memory_not_equal(&keys[0], &keys[2], sizeof keys[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_bounded_in_entries_and_in_bytes),
        cmocka_unit_test(fingerprints_keep_their_parts_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
