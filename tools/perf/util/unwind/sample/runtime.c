// SPDX-License-Identifier: GPL-2.0
/* Recognize the runtimes in a process by the names of the files that it maps. */
#include "unwind/sample/state.h"

#include <string.h>
#include <sys/mman.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "dso.h"
#include "map.h"
#include "maps.h"
#include "thread.h"

/* The other signs are enum unwind_runtime. */
#define HAS_GENERATED_CODE	0x80

/* What @map says about its process. An address space collects this from each that is added. */
u8 map__runtime_signs(struct map *map)
{
	static const struct {
		const char		*name;
		bool			is_prefix;
		enum unwind_runtime	runtime;
	} files[] = {
		{ "libjvm.so",	true,	UNWIND_RUNTIME_HOTSPOT },
		{ "node",	false,	UNWIND_RUNTIME_V8 },
		{ "nodejs",	false,	UNWIND_RUNTIME_V8 },
		{ "libnode.so",	true,	UNWIND_RUNTIME_V8 },
		{ "libv8.so",	true,	UNWIND_RUNTIME_V8 },
		{ "deno",	false,	UNWIND_RUNTIME_V8 },
		{ "electron",	false,	UNWIND_RUNTIME_V8 },
		{ "chrom",	true,	UNWIND_RUNTIME_V8 },
		{ "python",	true,	UNWIND_RUNTIME_PYTHON },
		{ "libpython",	true,	UNWIND_RUNTIME_PYTHON },
	};
	const char *name = map__dso(map) ? dso__short_name(map__dso(map)) : "";

	if (strstarts(name, "jitted-"))
		return HAS_GENERATED_CODE;
	if (!(map__prot(map) & PROT_EXEC))
		return 0;
	if (map__mapping_type(map) == MAPPING_TYPE__IDENTITY)
		return HAS_GENERATED_CODE;

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const char *known = files[i].name;

		if (*name == *known &&
		    (files[i].is_prefix ? strstarts(name, known) : !strcmp(name, known)))
			return files[i].runtime;
	}
	return 0;
}

/* Return a mask of enum unwind_runtime, which is empty until there is generated code. */
unsigned int thread__runtimes(struct thread *thread)
{
	u8 signs = maps__runtime_signs(thread__maps(thread));

	/* V8 has some from the start: its interpreter is in its file, without CFI. */
	return signs & (signs & HAS_GENERATED_CODE ? ~HAS_GENERATED_CODE : UNWIND_RUNTIME_V8);
}
