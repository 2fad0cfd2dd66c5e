/* The files of page/, which are built into the broker. They are the same for everyone. */
#ifndef CC_BROKER_CONSOLE_PAGE_H
#define CC_BROKER_CONSOLE_PAGE_H

#include "host/broker/api/exchange.h"

bool cc_console_has_page(const char *target);

cc_handler cc_console_page;

#endif
