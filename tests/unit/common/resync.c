/* Finding a clean start among what a dead broker left on a port. */
#include "common/channel/resync.h"

#include <pthread.h>
#include <sys/socket.h>

#include "common/handoff.h"
#include "common/io.h"
#include "tests/unit/unit.h"

#define PATIENCE_MS 120000
#define OLD_ANSWER "cc-sandbox again0123456789abcdef"

static void *be_guest(void *port) {
    cc_error err;
    bool answered = cc_resync_answer(*(int *)port, &err) &&
                    cc_io_write_all(*(int *)port, cc_bytes_of_text("hello"), CC_NEVER, &err);
    return answered ? port : NULL;
}

static void stale_bytes_go_and_the_next_stay(void **state) {
    (void)state;
    /* Around the size of one read, so that a marker is cut at every place. */
    for (size_t stale = 4000; stale < 4140; stale++) {
        cc_error err;
        CC_AUTO_CLOSE int broker = -1;
        CC_AUTO_CLOSE int guest = -1;
        CC_AUTO(cc_buffer) noise = {0};
        ASSERT_OK(cc_socket_pair(SOCK_STREAM, &broker, &guest, &err) &&
                  cc_buffer_append_zeros(&noise, stale, &err) &&
                  cc_io_write_all(broker, cc_buffer_bytes(&noise), CC_NEVER, &err) &&
                  cc_buffer_printf(&noise, &err, OLD_ANSWER) &&
                  cc_io_write_all(guest, cc_buffer_bytes(&noise), CC_NEVER, &err));
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, be_guest, &guest), 0);
        char next[6] = "";
        ASSERT_OK(cc_resync_call(broker, cc_deadline_in(PATIENCE_MS), &err) &&
                  cc_io_read_exact(broker, next, 5, cc_deadline_in(PATIENCE_MS), &err));
        assert_string_equal(next, "hello");
        void *answered = NULL;
        assert_int_equal(pthread_join(thread, &answered), 0);
        assert_non_null(answered);
    }
}

static void a_silent_guest_is_given_up(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO_CLOSE int broker = -1;
    CC_AUTO_CLOSE int guest = -1;
    ASSERT_OK(cc_socket_pair(SOCK_STREAM, &broker, &guest, &err) &&
              cc_io_write_all(guest, cc_bytes_of_text(OLD_ANSWER), CC_NEVER, &err));
    ASSERT_FAILS(cc_resync_call(broker, cc_deadline_in(50), &err), CC_ERR_TIMEOUT, "timed out");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stale_bytes_go_and_the_next_stay),
        cmocka_unit_test(a_silent_guest_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
