/* What sites.py puts around each check, in a copy of the sources. No product build sees this. */
#ifndef CC_TESTS_CHECKS_SWITCH_H
#define CC_TESTS_CHECKS_SWITCH_H

#include <stdbool.h>

/* The condition's own value, or `passing` if CC_CHECK_REMOVED names the site. */
#define CC_PASS_IF(site, passing, ...) cc_site_value(site, passing, (__VA_ARGS__))

/* For a call that leaves its refusal in a verdict: once removed, it is not made. */
#define CC_PASS_OVER(site, ...) (cc_site_is_removed(site) || CC_PASS_IF(site, true, __VA_ARGS__))

bool cc_site_is_removed(const char *site);

/* Each refusal is noted in the file that CC_CHECK_LOG names. */
bool cc_site_value(const char *site, bool passing, bool value);

#endif
