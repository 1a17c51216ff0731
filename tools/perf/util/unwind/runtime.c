// SPDX-License-Identifier: GPL-2.0
/* Recognize the runtimes in a process by the names of their files. */
#include "runtime.h"

#include <fnmatch.h>
#include <sys/mman.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "dso.h"
#include "map.h"
#include "maps.h"
#include "thread.h"

/* There is generated code, so its maker is loaded and the answer is final. */
#define RUNTIMES_KNOWN	0x80

static int add_runtime(struct map *map, void *data)
{
	static const struct {
		const char		*pattern;
		enum unwind_runtime	runtime;
	} names[] = {
		{ "libjvm.so*",		UNWIND_RUNTIME_HOTSPOT },
		{ "node",		UNWIND_RUNTIME_V8 },
		{ "nodejs",		UNWIND_RUNTIME_V8 },
		{ "libnode.so*",	UNWIND_RUNTIME_V8 },
		{ "libv8.so*",		UNWIND_RUNTIME_V8 },
		{ "deno",		UNWIND_RUNTIME_V8 },
		{ "electron",		UNWIND_RUNTIME_V8 },
		{ "chrom*",		UNWIND_RUNTIME_V8 },
		{ "python*",		UNWIND_RUNTIME_PYTHON },
		{ "libpython*",		UNWIND_RUNTIME_PYTHON },
	};
	const char *name = dso__short_name(map__dso(map));
	u8 *runtimes = data;

	if (strstarts(name, "jitted-") ||
	    (map__mapping_type(map) == MAPPING_TYPE__IDENTITY && (map__prot(map) & PROT_EXEC))) {
		*runtimes |= RUNTIMES_KNOWN;
		return 0;
	}

	for (size_t i = 0; i < ARRAY_SIZE(names) && (map__prot(map) & PROT_EXEC); i++) {
		if (!fnmatch(names[i].pattern, name, 0))
			*runtimes |= names[i].runtime;
	}
	return 0;
}

/* Return a mask of enum unwind_runtime, which is empty until there is generated code. */
unsigned int thread__runtimes(struct thread *thread)
{
	struct maps *maps = thread__maps(thread);
	struct thread_runtimes *cache = thread__runtimes_cache(thread);

	/* An exec starts again with few maps. Look again whenever there are others. */
	if (cache->nr_maps != maps__nr_maps(maps) &&
	    (!(cache->mask & RUNTIMES_KNOWN) || maps__nr_maps(maps) < cache->nr_maps / 2)) {
		cache->mask = 0;
		cache->nr_maps = maps__nr_maps(maps);
		maps__for_each_map(maps, add_runtime, &cache->mask);
	}
	return cache->mask & RUNTIMES_KNOWN ? cache->mask & ~RUNTIMES_KNOWN : 0;
}

/* V8 has generated code from the start: its interpreter is in its file, without CFI. */
bool thread__has_runtime(struct thread *thread)
{
	return thread__runtimes(thread) ||
	       (thread__runtimes_cache(thread)->mask & UNWIND_RUNTIME_V8);
}
