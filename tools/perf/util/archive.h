/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_ARCHIVE_H
#define __PERF_ARCHIVE_H

#include <stdio.h>

struct perf_data;

int perf_data__collect(struct perf_data *data, const char *top, const char *exclude, FILE *cached);

#endif /* __PERF_ARCHIVE_H */
