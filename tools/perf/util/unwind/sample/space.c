// SPDX-License-Identifier: GPL-2.0
/* The address space of a sample: its stack dump, and the code in its thread's maps. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "dso.h"
#include "env.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "sample.h"
#include "thread.h"
#include "unwind/sample/stages.h"
#include "unwind/x86/x86.h"

#define MAPS_AT_ONCE	8
#define MIN_PAGE_SIZE	4096

static bool is_generated(struct map *map, const struct dso_file *file)
{
	struct dso *dso = map__dso(map);

	/* A runtime may compile ahead of time, into files of its own format. */
	if (file && file->is_not_elf && !file->table.elf)
		return true;

	return map__mapping_type(map) == MAPPING_TYPE__IDENTITY ||
	       strstarts(dso__short_name(dso), "jitted-") ||
	       (strstarts(dso__long_name(dso), "/memfd:") && !dso__has_build_id(dso));
}

static struct unwind_origin find_origin(const struct unwind_sample *us)
{
	const struct machine *machine = maps__machine(thread__maps(us->thread));
	u64 until = machine->unwind ? machine->unwind->recorded_until : 0;

	return (struct unwind_origin){
		.wall_time	= us->notes.wall_time ?: until,
		.host		= machine->env ? machine->env->hostname : NULL,
	};
}

static struct space_map *find_map(struct unwind_sample *us, u64 ip)
{
	struct space_map *maps = us->maps;
	struct unwind_origin origin;
	struct dso_file *file;
	struct map *map;

	for (int i = us->nr_maps; i--;) {
		if (ip >= map__start(maps[i].map) && ip < map__end(maps[i].map))
			return &maps[i];
	}

	/* "perf inject --jit" puts the file's mode in place of the protection. */
	map = maps__find(thread__maps(us->thread), ip);
	if (!map || !(map__prot(map) & PROT_EXEC || S_ISREG(map__prot(map))))
		maps = NULL;
	else if (!(us->nr_maps % MAPS_AT_ONCE))
		maps = reallocarray(maps, us->nr_maps + MAPS_AT_ONCE, sizeof(*maps));

	if (!maps) {
		map__put(map);
		return NULL;
	}

	thread__pin_file(us->thread, map);

	us->maps = maps;
	maps += us->nr_maps++;
	origin = find_origin(us);
	file = map__find_unwind_file(map, &origin);
	*maps = (struct space_map){
		.map		= map,
		.file		= file,
		.match		= UNWIND_MATCH_CERTAIN,
		.generated	= is_generated(map, file),
		.is_probe	= !strcmp(dso__long_name(map__dso(map)), "[uprobes]"),
	};

	/* "perf inject --jit" makes its files afterwards. */
	if (file && !maps->generated)
		maps->match = dso_file__match(file, &origin);
	if (file && (!file->table.elf || !maps->match))
		maps->file = NULL;
	return maps;
}

/* A recording has no generated code, but the process still does while that is made. */
static struct unwind_file *find_memory(struct unwind_sample *us, u64 ip)
{
	if (us->ignores_memory)
		return NULL;
	if (!us->memory && us->arch &&
	    machine__is_recording(maps__machine(thread__maps(us->thread))))
		us->memory = thread__unwind_memory(us->thread, us->arch, us->notes.wall_time);

	return us->memory && unwind_file__at(us->memory, ip, 1) ? us->memory : NULL;
}

static bool find_code(struct unwind_task *task, u64 ip, struct unwind_code *code)
{
	struct unwind_sample *us = container_of(task, struct unwind_sample, task);
	struct space_map *found = find_map(us, ip);

	/* A return probe's trampoline is at the very start of its map. */
	if (!found && !((ip + 1) % MIN_PAGE_SIZE)) {
		found = find_map(us, ip + 1);
		found = found && found->is_probe ? found : NULL;
	}
	if (!found)
		return false;

	*code = (struct unwind_code){
		.owner		= found->map,
		.generated	= found->generated,
		.has_changed	= found->match == UNWIND_MATCH_NONE,
		.is_doubted	= found->match == UNWIND_MATCH_POSSIBLE,
		.is_probe	= found->is_probe,
	};
	if (found->generated && !found->file) {
		code->file = find_memory(us, ip);
		code->addr = ip;
	}
	if (found->file && found->file->table.e_machine == us->e_machine &&
	    unwind_file__addr(&found->file->table, map__dso_map_ip(found->map, ip), &code->addr))
		code->file = &found->file->table;
	return true;
}

static bool has_changed(struct dso_file *file, struct unwind_checked *checked)
{
	for (size_t i = 0; checked && i < checked->nr; i++) {
		if (checked->files[i] == file)
			return file->is_void;
	}

	if (checked && checked->nr < ARRAY_SIZE(checked->files))
		checked->files[checked->nr++] = file;
	return dso_file__has_changed(file);
}

/* Has a file changed under the unwinder? Then what it has found is void, and it does without. */
bool unwind_sample__drop_changed_files(struct unwind_sample *us, struct unwind_checked *checked)
{
	bool any = false;

	for (int i = 0; i < us->nr_maps; i++) {
		struct space_map *used = &us->maps[i];

		if (used->file && has_changed(used->file, checked)) {
			used->file = NULL;
			used->match = UNWIND_MATCH_NONE;
			any = true;
		}
	}
	return any;
}

static bool read_dump(const struct unwind_sample *us, u64 addr, unsigned int size, u64 *val)
{
	const struct stack_dump *dump = &us->sample->user_stack;
	union { u8 b; u16 h; u32 w; u64 d; } data;

	if (addr < us->sp || size > dump->size || addr - us->sp > dump->size - size)
		return false;

	memcpy(&data, dump->data + (addr - us->sp), size);
	*val = size == 8 ? data.d : size == 4 ? data.w : size == 2 ? data.h : data.b;
	return true;
}

/* The word at @addr is @pc, but the kernel has @real. Since Linux 6.11 it knows about probes. */
static bool undo_probe(struct unwind_sample *us, u64 addr, u64 pc, u64 real)
{
	struct unwind_code code;

	if (us->nr_probes == UNWIND_MAX_PROBES || !find_code(&us->task, pc, &code) ||
	    !code.is_probe)
		return false;

	us->probes[us->nr_probes].addr = addr;
	us->probes[us->nr_probes++].val = real;
	return true;
}

/*
 * The kernel's chain in the sample's notes has followed the frame pointer, @fp, out of
 * the dump. Follow it too, to learn the address at which it left.
 */
void unwind_sample__find_beyond(struct unwind_sample *us, u64 fp)
{
	const struct unwind_notes *notes = &us->notes;
	u64 pc;

	us->nr_probes = 0;
	for (u64 i = 1; i < notes->nr_fp_chain && us->arch->word_size == sizeof(u64); i++) {
		u64 slot = fp + 8;

		if (!read_dump(us, slot, 8, &pc) || !read_dump(us, fp, 8, &fp)) {
			us->beyond = notes->fp_chain + i;
			us->nr_beyond = notes->nr_fp_chain - i;
			us->beyond_fp = fp;
			return;
		}
		if (pc != notes->fp_chain[i] && !undo_probe(us, slot, pc, notes->fp_chain[i]))
			return;
	}
}

/*
 * That chain holds the return addresses of the frame records, but not where those
 * are. Make addresses up, so far apart that nothing else can be read by them.
 */
static bool read_beyond(const struct unwind_sample *us, u64 addr, u64 *val)
{
	u64 n = addr >= UNWIND_BEYOND(0) ? (addr - UNWIND_BEYOND(0)) >> 32 : 0;
	u64 offset = addr - (n ? UNWIND_BEYOND(n) : us->beyond_fp);

	if (n >= us->nr_beyond || (offset != 0 && offset != 8))
		return false;

	*val = offset ? us->beyond[n] : UNWIND_BEYOND(n + 1);
	return true;
}

static struct unwind_value read_stack(struct unwind_task *task, u64 addr, unsigned int size)
{
	struct unwind_sample *us = container_of(task, struct unwind_sample, task);
	u64 val;

	for (int i = 0; i < us->nr_probes; i++) {
		if (us->probes[i].addr == addr && size == sizeof(u64))
			return unwind_known(us->probes[i].val);
	}

	if (read_dump(us, addr, size, &val))
		return unwind_known(val);
	if (size == sizeof(u64) && read_beyond(us, addr, &val))
		return unwind_known(val);

	return (struct unwind_value){
		.val = addr,
		.why = addr < us->sp ? UNWIND_END_BELOW_DUMP : UNWIND_END_ABOVE_DUMP,
	};
}

static struct unwind_file *find_exporter(struct unwind_task *task, const char *name)
{
	return thread__find_exporter(container_of(task, struct unwind_sample, task)->thread, name);
}

static unsigned int runtimes(struct unwind_task *task)
{
	return thread__runtimes(container_of(task, struct unwind_sample, task)->thread);
}

void unwind_sample__end_at_read(struct unwind_sample *us, u64 addr)
{
	us->chain.end = addr < us->sp ? UNWIND_END_BELOW_DUMP : UNWIND_END_ABOVE_DUMP;
	us->chain.missed = addr;
}

/*
 * A thread's architecture is worked out once, often from the machine's for want
 * of a loaded DSO. The registers say which mode it was in for this sample.
 */
static u16 sample_e_machine(struct thread *thread, struct perf_sample *sample, u32 *e_flags)
{
	u16 e_machine = thread__e_machine(thread, /*machine=*/NULL, e_flags);
	const struct unwind_arch *arch = unwind_x86__arch(e_machine);

	if (!arch || !sample->user_regs || !sample->user_regs->regs)
		return e_machine;
	return sample->user_regs->abi & PERF_SAMPLE_REGS_ABI_32 ? arch->kernel->e_machine_32 :
								  arch->kernel->e_machine_64;
}

/* Make @us that of @sample, which is from @thread. */
void unwind_sample__bind(struct unwind_sample *us, struct perf_sample *sample,
			 struct thread *thread)
{
	us->sample = sample;
	us->evsel = sample->evsel;
	us->thread = thread__get(thread);
	us->e_machine = sample_e_machine(thread, sample, &us->e_flags);
	us->arch = unwind_x86__arch(us->e_machine);
	us->task = (struct unwind_task){
		.read_stack	= read_stack,
		.find_code	= find_code,
		.find_exporter	= find_exporter,
		.runtimes	= runtimes,
	};
}
