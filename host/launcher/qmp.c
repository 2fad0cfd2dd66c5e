#include "host/launcher/qmp.h"

#include <string.h>
#include <sys/socket.h>

#include "common/io.h"
#include "common/json.h"

#define MESSAGE_MAX ((size_t)65536)
#define READ_STEP ((size_t)4096)
#define EVENTS_AT_ONCE 64

void cc_qmp_drop(cc_qmp *qmp) {
    cc_close(&qmp->fd);
    cc_buffer_drop(&qmp->input);
}

static bool read_more(cc_qmp *qmp, cc_deadline deadline, cc_error *err) {
    cc_buffer *input = &qmp->input;
    size_t got = 0;
    if (input->len > MESSAGE_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a QMP message exceeds %zu bytes", MESSAGE_MAX);
    }
    if (!cc_buffer_reserve(input, READ_STEP, err) ||
        !cc_io_read_some(qmp->fd, input->data + input->len, READ_STEP, deadline, &got, err)) {
        return false;
    }
    cc_buffer_set_len(input, input->len + got);
    return got > 0 || CC_FAIL(err, CC_ERR_UNAVAILABLE, "QEMU closed its monitor");
}

static bool read_message(cc_qmp *qmp, cc_deadline deadline, json_t **out, cc_error *err) {
    size_t len = 0;
    while ((len = strcspn(cc_buffer_text(&qmp->input), "\n")) == qmp->input.len) {
        if (!read_more(qmp, deadline, err)) {
            return false;
        }
    }
    if (!cc_json_parse((cc_bytes){qmp->input.data, len}, "a QMP message", out, err)) {
        return false;
    }
    cc_buffer_consume(&qmp->input, len + 1);
    const char *event = json_string_value(json_object_get(*out, "event"));
    qmp->guest_stopped |= event != NULL && strcmp(event, "SHUTDOWN") == 0;
    return true;
}

/* Sends one space, which JSON ignores, to carry the descriptor. */
static bool pass_descriptor(int socket, int passed, cc_error *err) {
    _Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof passed)] = {0};
    char space = ' ';
    struct msghdr message = {.msg_iov = &(struct iovec){&space, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &passed, sizeof passed);
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 ||
           CC_FAIL_ERRNO(err, "cannot pass a file to QEMU");
}

bool cc_qmp_execute(cc_qmp *qmp, const char *command, int passed, cc_deadline deadline,
                    cc_error *err) {
    if ((passed >= 0 && !pass_descriptor(qmp->fd, passed, err)) ||
        !cc_io_write_all(qmp->fd, cc_bytes_of_text(command), deadline, err)) {
        return false;
    }
    while (cc_deadline_left_ms(deadline) != 0) {
        CC_AUTO(json_t) *message = NULL;
        if (!read_message(qmp, deadline, &message, err)) {
            return false;
        }
        if (json_object_get(message, "return") != NULL) {
            return true;
        }
        const char *why =
            json_string_value(json_object_get(json_object_get(message, "error"), "desc"));
        if (why != NULL) {
            return CC_FAIL(err, CC_ERR_SYSTEM, "QEMU says: %s", why);
        }
    }
    return CC_FAIL(err, CC_ERR_TIMEOUT, "timed out");
}

bool cc_qmp_read_events(cc_qmp *qmp, cc_error *err) {
    for (int i = 0; i < EVENTS_AT_ONCE; i++) {
        CC_AUTO(json_t) *message = NULL;
        if (!read_message(qmp, cc_deadline_in(0), &message, err)) {
            return err->code == CC_ERR_TIMEOUT;
        }
    }
    return true;
}
