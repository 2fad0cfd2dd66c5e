/* cmocka, with the headers that it needs first, and assertions on cc_error. */
#ifndef CC_TESTS_UNIT_H
#define CC_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/error.h"

/* abort() is never reached; it tells static analysis that a failed test does not go on. */
#define FAIL_TEST(...) (print_error(__VA_ARGS__), fail(), abort())

/* Both expect a `cc_error err` in scope, which `call` fills. */
#define ASSERT_OK(call) ((call) ? (void)0 : FAIL_TEST("%s failed: %s\n", #call, err.message))
#define ASSERT_FAILS(call, expected_code, text)                                                    \
    ((call) ? FAIL_TEST("%s succeeded\n", #call)                                                   \
     : err.code != (expected_code) || strstr(err.message, (text)) == NULL                          \
         ? FAIL_TEST("%s failed otherwise: code %d, %s\n", #call, (int)err.code, err.message)      \
         : (void)0)

#endif
