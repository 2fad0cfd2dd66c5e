#include "common/clock.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

int64_t cc_unix_ms(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t cc_monotonic_ns(void) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

cc_deadline cc_deadline_in(int64_t timeout_ms) {
    return (cc_deadline){cc_monotonic_ns() / 1000000 + timeout_ms};
}

int cc_deadline_left_ms(cc_deadline deadline) {
    if (deadline.at_ms == CC_NEVER.at_ms) {
        return -1;
    }
    int64_t left = deadline.at_ms - cc_deadline_in(0).at_ms;
    return left <= 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

char *cc_time_format(time_t time, char out[CC_TIME_SIZE]) {
    struct tm parts;
    if (gmtime_r(&time, &parts) == NULL || strftime(out, CC_TIME_SIZE, "%FT%TZ", &parts) == 0) {
        (void)snprintf(out, CC_TIME_SIZE, "an impossible time");
    }
    return out;
}

/* Reads `width` digits and then, if any are given, one of the `separators`. */
static bool take(const char **text, int width, int max, const char *separators, int *out) {
    int value = 0;
    for (int i = 0; i < width; i++, (*text)++) {
        if (**text < '0' || **text > '9') {
            return false;
        }
        value = value * 10 + (**text - '0');
    }
    *out = value;
    if (*separators == '\0') {
        return value <= max;
    }
    return value <= max && **text != '\0' && strchr(separators, *(*text)++) != NULL;
}

static bool parse_date(const char **text, time_t *out) {
    int year = 0;
    int month = 0;
    int day = 0;
    if (!take(text, 4, 9999, "-", &year) || !take(text, 2, 12, "-", &month) ||
        !take(text, 2, 31, "", &day)) {
        return false;
    }
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *out = timegm(&parts);
    return parts.tm_mon == month - 1 && parts.tm_mday == day; /* timegm() rolls 02-30 over. */
}

/* The seconds from midnight UTC, for all that follows the date. */
static bool parse_clock(const char *text, int *out) {
    int hour = 0;
    int minute = 0;
    int second = 0;
    if (strchr("Tt ", *text++) == NULL || !take(&text, 2, 23, ":", &hour) ||
        !take(&text, 2, 59, ":", &minute) || !take(&text, 2, 60, "", &second)) {
        return false;
    }
    if (text[0] == '.' && text[1] >= '0' && text[1] <= '9') {
        text += 1 + strspn(text + 1, "0123456789");
    }
    *out = hour * 3600 + minute * 60 + second;
    if (strcasecmp(text, "Z") == 0) {
        return true;
    }
    char sign = *text++;
    if ((sign != '+' && sign != '-') || !take(&text, 2, 23, ":", &hour) ||
        !take(&text, 2, 59, "", &minute)) {
        return false;
    }
    *out -= (sign == '+' ? 1 : -1) * (hour * 3600 + minute * 60);
    return *text == '\0';
}

bool cc_time_parse(const char *text, const char *field, time_t *out, cc_error *err) {
    const char *rest = text;
    time_t midnight = 0;
    int seconds = 0;
    if (!parse_date(&rest, &midnight) || (*rest != '\0' && !parse_clock(rest, &seconds))) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "%s must be a time such as 2026-01-31T12:00:00Z, not '%.40s'", field, text);
    }
    *out = midnight + seconds;
    return true;
}
