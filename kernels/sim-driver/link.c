// SPDX-License-Identifier: GPL-2.0-only
/* Requests and replies over a polled 16550 UART. The kernel has no serial driver to claim it. */
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/jiffies.h>
#include <linux/mutex.h>
#include <linux/serial_reg.h>
#include <linux/sizes.h>

#include "sim.h"

#define PORT 0x2f8
#define FIFO_SIZE 16
#define REPLY_MAX SZ_32K
#define CALL_TIMEOUT (20 * HZ)
#define POLLS_BEFORE_SLEEP 16

enum {
    STATUS_OK,
    STATUS_BUSY
};

struct header {
    __le32 code; /* The operation of a request, the status of a reply. */
    __le32 length;
};

static DEFINE_MUTEX(link_lock);
static bool link_lost; /* After half an exchange, the next reply's start cannot be found. */

static bool wait_for(u8 line_status, unsigned long deadline) {
    for (unsigned int polls = 0; !(inb(PORT + UART_LSR) & line_status); polls++) {
        if (time_after(jiffies, deadline)) {
            return false;
        }
        /* QEMU refills the FIFO from another thread, which may need this host CPU. */
        if (polls >= POLLS_BEFORE_SLEEP) {
            usleep_range(20, 40);
        }
    }
    return true;
}

static bool send(const void *data, size_t len, unsigned long deadline) {
    for (size_t sent = 0; sent < len; sent += FIFO_SIZE) {
        if (!wait_for(UART_LSR_THRE, deadline)) {
            return false;
        }
        outsb(PORT + UART_TX, data + sent, min_t(size_t, len - sent, FIFO_SIZE));
    }
    return true;
}

static bool receive(void *data, size_t len, unsigned long deadline) {
    for (u8 *byte = data; len > 0; len--) {
        if (!wait_for(UART_LSR_DR, deadline)) {
            return false;
        }
        *byte++ = inb(PORT + UART_RX);
    }
    return true;
}

bool __init cc_sim_link_open(void) {
    outb(0x5a, PORT + UART_SCR);
    if (inb(PORT + UART_SCR) != 0x5a) {
        return false;
    }
    outb(UART_LCR_WLEN8, PORT + UART_LCR);
    outb(0, PORT + UART_IER);
    /* QEMU reads up to the trigger level at a time. */
    outb(UART_FCR_ENABLE_FIFO | UART_FCR_CLEAR_RCVR | UART_FCR_CLEAR_XMIT | UART_FCR_TRIGGER_14,
         PORT + UART_FCR);
    return true;
}

int cc_sim_call(enum cc_sim_op op, const void *request, u32 request_len, u8 **reply) {
    u8 *payload __free(kvfree) = kvmalloc(REPLY_MAX, GFP_KERNEL);
    if (!payload) {
        return -ENOMEM;
    }

    guard(mutex)(&link_lock);
    if (link_lost) {
        return -EIO;
    }
    unsigned long deadline = jiffies + CALL_TIMEOUT;
    struct header header = {cpu_to_le32(op), cpu_to_le32(request_len)};
    if (!send(&header, sizeof(header), deadline) || !send(request, request_len, deadline) ||
        !receive(&header, sizeof(header), deadline) || le32_to_cpu(header.length) > REPLY_MAX ||
        !receive(payload, le32_to_cpu(header.length), deadline)) {
        pr_err("cc_sim: no valid reply from the simulated security processor\n");
        link_lost = true;
        return -EIO;
    }

    switch (le32_to_cpu(header.code)) {
    case STATUS_OK:
        *reply = no_free_ptr(payload);
        return le32_to_cpu(header.length);
    case STATUS_BUSY:
        return -EAGAIN;
    default:
        return -EIO;
    }
}
