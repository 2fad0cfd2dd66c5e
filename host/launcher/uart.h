/* The serial line over which a simulated guest's driver reaches its security processor.
 * docs/launcher.md has the protocol. The guest is not trusted. */
#ifndef CC_HOST_LAUNCHER_UART_H
#define CC_HOST_LAUNCHER_UART_H

#include "host/launcher/processor.h"

/* Everything is borrowed but the buffers, which start empty. */
typedef struct {
    int fd; /* A socket; -1 when there is no line, or once it has ended. */
    const cc_vm *vm;
    const cc_processor *processor;
    uint32_t throttled;
    cc_buffer request;
    cc_buffer reply;
} cc_uart;

void cc_uart_drop(cc_uart *uart);

/* What to poll the socket for. */
short cc_uart_events(const cc_uart *uart);

/* Does what can be done without blocking: at most one request. */
void cc_uart_serve(cc_uart *uart);

#endif
