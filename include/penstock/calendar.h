// Turns a count of days since 1970 into a date.
#pragma once

#include "penstock/portable.h"

SHARED_BEGIN

enum { DAY_SECONDS = 86400 };

struct date {
    __u64 year, month, day; // the month and the day count from 0
    __u64 days_in_month;
};

INLINE struct date date_of(__u64 unix_days) {
    // Days are counted from 1 March of a year divisible by 400, which puts each leap day last in its year.
    const __u64 era_days = 146097, days = unix_days + 719468;
    __u64 of_era = days % era_days;
    __u64 year = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
    __u64 year_begins = year * 365 + year / 4 - year / 100;
    __u64 year_days = (year + 1) * 365 + (year + 1) / 4 - (year + 1) / 100 + (year + 1) / 400 - year_begins;
    __u64 day = of_era - year_begins;
    __u64 month = (5 * day + 2) / 153;
    __u64 begins = (153 * month + 2) / 5, ends = smaller((153 * (month + 1) + 2) / 5, year_days);
    struct date date = {days / era_days * 400 + year + (month + 2) / 12, (month + 2) % 12, day - begins, ends - begins};
    return date;
}

SHARED_END
