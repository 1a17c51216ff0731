// SPDX-License-Identifier: GPL-2.0
/* Recognize a program's own text after it has been copied onto anonymous memory. */
#include <elf.h>
#include <sys/mman.h>

#include <linux/kernel.h>

#include "map.h"
#include "maps.h"
#include "thread.h"
#include "unwind/sample/dso-file.h"

#define SMALL_PAGE	0x1000
#define HUGE_PAGE	0x200000

/* If @near puts executable code of its file where @anon is, return a map of that. */
static struct map *map_like(struct map *near, u64 probe, struct map *anon)
{
	struct unwind_file *file = map__unwind_file(near);
	u64 start = map__start(anon), size = map__size(anon);
	u64 addr;

	if (!file)
		return NULL;

	/*
	 * There is no event for munmap(), so a library may be gone and its place taken
	 * by a JIT. That does not happen to the program, nor in whole huge pages.
	 */
	if (!(file->entry && !file->is_loader) && (start % HUGE_PAGE || size % HUGE_PAGE))
		return NULL;

	/* The page of @probe belongs to each segment that has a part of it. */
	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct unwind_segment *known = &file->segments[i];
		u64 offset = map__dso_map_ip(near, probe);

		if (offset < round_down(known->offset, SMALL_PAGE) ||
		    offset >= known->offset + known->size)
			continue;
		addr = offset - known->offset + known->addr + (start - probe);

		for (size_t j = 0; j < file->nr_segments; j++) {
			const struct unwind_segment *text = &file->segments[j];
			struct map *map;

			if (!(text->flags & PF_X) || addr < round_down(text->addr, SMALL_PAGE) ||
			    addr >= text->addr + text->size ||
			    addr + size > round_up(text->addr + text->size, SMALL_PAGE) + HUGE_PAGE)
				continue;

			map = map__clone(near);
			if (map) {
				map__set_start(map, start);
				map__set_end(map, start + size);
				map__set_pgoff(map, addr - text->addr + text->offset);
				RC_CHK_ACCESS(map)->prot = map__prot(anon);
			}
			return map;
		}
	}
	return NULL;
}

/*
 * @anon is about to be added to the maps of @thread. If it takes the place of a file's
 * code, return a map of the file to add instead. The file's own map may be gone by
 * now, or perf may have attached later, so ask the map below it too.
 */
struct map *thread__find_remapped_text(struct thread *thread, struct map *anon)
{
	const u64 probes[] = { map__start(anon), map__start(anon) - SMALL_PAGE };
	struct map *map = NULL;

	if (map__mapping_type(anon) != MAPPING_TYPE__IDENTITY || !(map__prot(anon) & PROT_EXEC))
		return NULL;

	for (size_t i = 0; i < ARRAY_SIZE(probes) && !map; i++) {
		struct map *near = maps__find(thread__maps(thread), probes[i]);

		if (near && (map__prot(near) & PROT_EXEC))
			thread__pin_file(thread, near);
		if (near)
			map = map_like(near, probes[i], anon);
		map__put(near);
	}
	return map;
}
