/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_JSON_STRING_H
#define __PERF_JSON_STRING_H

#include <stdio.h>

void json__fputs(const char *text, FILE *fp);

#endif /* __PERF_JSON_STRING_H */
