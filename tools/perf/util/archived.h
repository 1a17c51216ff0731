/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_ARCHIVED_H
#define __PERF_ARCHIVED_H

/*
 * The build-id cache cannot tell one machine's /tmp/perf-123.map or ./a.out from another's.
 * So "perf archive" brings such files in a directory that is named for the recording:
 *
 *   .recordings/RECORDING/DSO/NAME		a mapped file or a perf map
 *   .recordings/RECORDING/DSO/NAME.debug	its symbols, if those are elsewhere
 *   .recordings/RECORDING/DSO/NAME.valid	for which samples it is right
 *   .recordings/RECORDING/kallsyms		with the modules where they were
 *   .recordings/RECORDING/[vdso]		a recording need not have its build-id
 *   .shared/BUILD_ID				debug information that another file refers to
 */

#include <stdbool.h>
#include <stddef.h>

struct dso;
struct machine;
struct perf_data;

#define ARCHIVED_RECORDINGS	".recordings"
#define ARCHIVED_SHARED		".shared"
#define ARCHIVED_KALLSYMS	"kallsyms"

/* A DSO can be known by either, or at first by one and later by both. */
enum archived_key { ARCHIVED_BY_INODE, ARCHIVED_BY_BUILD_ID };

char *perf_data__archive_dir(struct perf_data *data, const char *top);
char *perf_data__find_archive_dir(struct perf_data *data);
bool machine__find_archived(const struct machine *machine, const char *name, char *bf, size_t size);

bool dso__archive_dir(const struct dso *dso, const char *recording, enum archived_key key,
		      char *bf, size_t size);
const char *dso__archived_name(const struct dso *dso);
bool dso__find_archived(const struct dso *dso, const char *suffix, char *bf, size_t size);
int dso__join_path(const struct dso *dso, char *bf, size_t size);

void archived_shared_path(const char *top, const void *id, size_t id_size, char *bf, size_t size);

#endif /* __PERF_ARCHIVED_H */
