#include "host/launcher/uart.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/io.h"

#define HEADER_SIZE 8
#define REQUEST_MAX 128
#define REPLY_MAX 32768

enum {
    OP_INFO,
    OP_SNP_REPORT,
    OP_TD_REPORT,
    OP_TD_QUOTE
};
enum {
    STATUS_OK,
    STATUS_BUSY,
    STATUS_FAILED
};
enum {
    INFO_SNP = 1,
    INFO_TDX = 2
};
enum {
    OFFERS_IOCTL = 1,
    OFFERS_CONFIGFS = 2
};

void cc_uart_drop(cc_uart *uart) {
    cc_buffer_drop(&uart->request);
    cc_buffer_drop(&uart->reply);
}

short cc_uart_events(const cc_uart *uart) {
    return uart->reply.len > 0 ? POLLOUT : POLLIN;
}

static bool describe(const cc_vm *vm, cc_buffer *out, cc_error *err) {
    static const uint32_t offers[] = {
        [CC_INTERFACES_BOTH] = OFFERS_IOCTL | OFFERS_CONFIGFS,
        [CC_INTERFACES_IOCTL] = OFFERS_IOCTL,
        [CC_INTERFACES_CONFIGFS] = OFFERS_CONFIGFS,
        [CC_INTERFACES_NONE] = 0,
    };
    return cc_buffer_append_le(out, 4, cc_tee_is_tdx(vm->tee) ? INFO_TDX : INFO_SNP, err) &&
           cc_buffer_append_le(out, 4, offers[vm->simulation.interfaces], err);
}

static bool perform(const cc_uart *uart, uint32_t op, cc_bytes in, cc_buffer *out, cc_error *err) {
    uint8_t data[CC_PROCESSOR_REPORT_DATA_SIZE];
    uint32_t vmpl = 0;
    if ((op != OP_INFO && !cc_read_copy(&in, "report data", sizeof data, data, err)) ||
        (op == OP_SNP_REPORT && !cc_read_le32(&in, "VMPL", &vmpl, err)) ||
        !cc_read_end(in, "the request", err)) {
        return false;
    }
    switch (op) {
    case OP_INFO:
        return describe(uart->vm, out, err);
    case OP_SNP_REPORT:
        return cc_processor_snp_report(uart->processor, data, vmpl, out, err);
    case OP_TD_REPORT:
        return cc_processor_td_report(uart->processor, data, out, err);
    case OP_TD_QUOTE:
        return cc_processor_td_quote(uart->processor, data, out, err);
    default:
        return CC_FAIL(err, CC_ERR_MALFORMED, "unknown operation");
    }
}

static bool answer(cc_uart *uart, uint32_t op, cc_bytes request, cc_error *err) {
    CC_AUTO(cc_buffer) payload = {0};
    uint32_t status = STATUS_OK;
    /* Only what goes through the host can be throttled: a TDREPORT is a call to the processor. */
    if ((op == OP_SNP_REPORT || op == OP_TD_QUOTE) &&
        uart->throttled < uart->vm->simulation.throttle) {
        uart->throttled++;
        status = STATUS_BUSY;
    } else if (!perform(uart, op, request, &payload, err) || payload.len > REPLY_MAX) {
        cc_buffer_drop(&payload);
        status = STATUS_FAILED;
    }
    return cc_buffer_append_le(&uart->reply, 4, status, err) &&
           cc_buffer_append_le(&uart->reply, 4, payload.len, err) &&
           cc_buffer_append(&uart->reply, cc_buffer_bytes(&payload), err);
}

/* Reads no further than the end of the present request, and answers it if it is whole. */
static bool receive(cc_uart *uart, cc_error *err) {
    for (cc_buffer *request = &uart->request;;) {
        cc_bytes in = cc_buffer_bytes(request);
        uint32_t op = 0;
        uint32_t len = 0;
        if (in.len >= HEADER_SIZE && cc_read_le32(&in, "operation", &op, err) &&
            cc_read_le32(&in, "length", &len, err) && in.len == len) {
            bool answered = answer(uart, op, in, err);
            cc_buffer_set_len(request, 0);
            return answered;
        }
        size_t missing = HEADER_SIZE + (size_t)len - request->len;
        if (len > REQUEST_MAX || !cc_buffer_reserve(request, missing, err)) {
            return false;
        }
        ssize_t count = recv(uart->fd, request->data + request->len, missing, MSG_DONTWAIT);
        if (count <= 0) {
            return count < 0 && errno == EAGAIN;
        }
        cc_buffer_set_len(request, request->len + (size_t)count);
    }
}

static bool transmit(cc_uart *uart) {
    ssize_t count = cc_io_try_write(uart->fd, cc_buffer_bytes(&uart->reply));
    if (count < 0) {
        return errno == EAGAIN;
    }
    cc_buffer_consume(&uart->reply, (size_t)count);
    return true;
}

void cc_uart_serve(cc_uart *uart) {
    cc_error ignored;
    if (!(uart->reply.len > 0 ? transmit(uart) : receive(uart, &ignored))) {
        /* After an oversized request there is no telling where the next one starts. */
        (void)shutdown(uart->fd, SHUT_RDWR);
        uart->fd = -1;
    }
}
