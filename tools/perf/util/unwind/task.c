// SPDX-License-Identifier: GPL-2.0
/* The memory of a sampled task: its stack dump, and the code in its thread's maps. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "chain.h"
#include "dso.h"
#include "env.h"
#include "file.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "runtime.h"
#include "sample.h"
#include "thread.h"

/* A chain goes through few maps, and through most of them more than once. */
struct chain_map {
	struct map		*map;
	struct unwind_file	*file;
	enum unwind_match	match;
	bool			generated;
};

static bool is_generated(struct map *map)
{
	struct dso *dso = map__dso(map);

	return map__mapping_type(map) == MAPPING_TYPE__IDENTITY ||
	       strstarts(dso__short_name(dso), "jitted-") ||
	       (strstarts(dso__long_name(dso), "/memfd:") && !dso__has_build_id(dso));
}

static struct unwind_origin find_origin(const struct unwind_chain *chain)
{
	const struct machine *machine = maps__machine(thread__maps(chain->thread));

	return (struct unwind_origin){
		.wall_time	= chain->sample->unwind.wall_time ?: machine->recorded_until,
		.host		= machine->env ? machine->env->hostname : NULL,
	};
}

static struct chain_map *find_map(struct unwind_chain *chain, u64 ip)
{
	struct chain_map *maps = chain->maps;
	struct unwind_origin origin;
	struct unwind_file *file;
	struct map *map;

	for (int i = chain->nr_maps; i--;) {
		if (ip >= map__start(maps[i].map) && ip < map__end(maps[i].map))
			return &maps[i];
	}

	/* "perf inject --jit" puts the file's mode in place of the protection. */
	map = maps__find(thread__maps(chain->thread), ip);
	if (map && (map__prot(map) & PROT_EXEC || S_ISREG(map__prot(map))))
		maps = reallocarray(maps, round_up(chain->nr_maps + 1, 8), sizeof(*maps));
	else
		maps = NULL;

	if (!maps) {
		map__put(map);
		return NULL;
	}

	thread__pin_file(chain->thread, map);

	chain->maps = maps;
	maps += chain->nr_maps++;
	origin = find_origin(chain);
	file = map__find_unwind_file(map, &origin);
	*maps = (struct chain_map){ map, file, UNWIND_MATCH_CERTAIN, is_generated(map) };

	/* "perf inject --jit" makes its files afterwards. */
	if (file && !maps->generated)
		maps->match = unwind_file__match(file, &origin);
	if (file && (!file->elf || !maps->match))
		maps->file = NULL;
	return maps;
}

static bool find_code(struct unwind_task *task, u64 ip, struct unwind_code *code)
{
	struct unwind_chain *chain = container_of(task, struct unwind_chain, task);
	struct chain_map *found = find_map(chain, ip);

	if (!found)
		return false;

	*code = (struct unwind_code){
		.owner		= found->map,
		.generated	= found->generated,
		.has_changed	= found->match == UNWIND_MATCH_NONE,
		.is_doubted	= found->match == UNWIND_MATCH_POSSIBLE,
	};
	if (found->file && found->file->e_machine == chain->e_machine &&
	    unwind_file__addr(found->file, map__dso_map_ip(found->map, ip), &code->addr))
		code->file = found->file;
	return true;
}

/* Has a file changed under the unwinder? Then what it has found is void, and it does without. */
bool unwind_chain__drop_changed_files(struct unwind_chain *chain)
{
	bool any = false;

	for (int i = 0; i < chain->nr_maps; i++) {
		struct chain_map *used = &chain->maps[i];

		if (used->file && unwind_file__has_changed(used->file)) {
			used->file = NULL;
			used->match = UNWIND_MATCH_NONE;
			any = true;
		}
	}
	return any;
}

static bool read_dump(const struct unwind_chain *chain, u64 addr, unsigned int size, u64 *val)
{
	const struct stack_dump *dump = &chain->sample->user_stack;
	union { u8 b; u16 h; u32 w; u64 d; } data;

	if (addr < chain->sp || size > dump->size || addr - chain->sp > dump->size - size)
		return false;

	memcpy(&data, dump->data + (addr - chain->sp), size);
	*val = size == 8 ? data.d : size == 4 ? data.w : size == 2 ? data.h : data.b;
	return true;
}

/*
 * The kernel's chain in the sample's notes has followed the frame pointer, @fp, out of
 * the dump. Follow it too, to learn the address at which it left.
 */
void unwind_chain__find_beyond(struct unwind_chain *chain, u64 fp)
{
	const struct unwind_status *status = &chain->sample->unwind;
	u64 pc;

	for (u64 i = 1; i < status->nr_fp_chain && chain->e_machine == EM_X86_64; i++) {
		if (!read_dump(chain, fp + 8, 8, &pc) || !read_dump(chain, fp, 8, &fp)) {
			chain->beyond = status->fp_chain + i;
			chain->nr_beyond = status->nr_fp_chain - i;
			chain->beyond_fp = fp;
			return;
		}
		if (pc != status->fp_chain[i])
			return;
	}
}

/*
 * That chain holds the return addresses of the frame records, but not where those
 * are. Make addresses up, so far apart that nothing else can be read by them.
 */
static bool read_beyond(const struct unwind_chain *chain, u64 addr, u64 *val)
{
	u64 n = addr >= UNWIND_BEYOND(0) ? (addr - UNWIND_BEYOND(0)) >> 32 : 0;
	u64 offset = addr - (n ? UNWIND_BEYOND(n) : chain->beyond_fp);

	if (n >= chain->nr_beyond || (offset != 0 && offset != 8))
		return false;

	*val = offset ? chain->beyond[n] : UNWIND_BEYOND(n + 1);
	return true;
}

static struct unwind_value read_stack(struct unwind_task *task, u64 addr, unsigned int size)
{
	struct unwind_chain *chain = container_of(task, struct unwind_chain, task);
	u64 val;

	if (read_dump(chain, addr, size, &val))
		return unwind_known(val);
	if (size == sizeof(u64) && read_beyond(chain, addr, &val))
		return unwind_known(val);

	return (struct unwind_value){
		.val = addr,
		.why = addr < chain->sp ? UNWIND_END_BELOW_DUMP : UNWIND_END_ABOVE_DUMP,
	};
}

static unsigned int runtimes(struct unwind_task *task)
{
	return thread__runtimes(container_of(task, struct unwind_chain, task)->thread);
}

void unwind_chain__end_at_read(struct unwind_chain *chain, u64 addr)
{
	chain->trace.end = addr < chain->sp ? UNWIND_END_BELOW_DUMP : UNWIND_END_ABOVE_DUMP;
	chain->trace.missed = addr;
}

/*
 * A thread's architecture is worked out once, often from the machine's for want
 * of a loaded DSO. The registers say which mode it was in for this sample.
 */
static u16 sample_e_machine(struct thread *thread, struct perf_sample *sample, u32 *e_flags)
{
	u16 e_machine = thread__e_machine(thread, /*machine=*/NULL, e_flags);

	if ((e_machine == EM_X86_64 || e_machine == EM_386) && sample->user_regs &&
	    sample->user_regs->regs)
		return sample->user_regs->abi & PERF_SAMPLE_REGS_ABI_32 ? EM_386 : EM_X86_64;
	return e_machine;
}

void unwind_chain__init(struct unwind_chain *chain, struct thread *thread,
			struct perf_sample *sample)
{
	*chain = (struct unwind_chain){
		.task.read_stack	= read_stack,
		.task.find_code		= find_code,
		.task.runtimes		= runtimes,
		.thread			= thread,
		.sample			= sample,
	};
	chain->e_machine = sample_e_machine(thread, sample, &chain->e_flags);
}

void unwind_chain__exit(struct unwind_chain *chain)
{
	while (chain->nr_maps)
		map__put(chain->maps[--chain->nr_maps].map);
	free(chain->maps);
	free(chain->trace.frames);
}
