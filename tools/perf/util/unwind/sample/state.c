// SPDX-License-Identifier: GPL-2.0
/* Attach the unwinder's state to perf's objects. They free it when they go. */
#include "unwind/sample/state.h"

#include <linux/zalloc.h>

#include "machine.h"
#include "map.h"
#include "thread.h"

static pthread_mutex_t dsos_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * Few samples need to have a file found or a symbol looked up, and much of the code for that
 * expects one thread. This lock comes after that of a table, and before that of a DSO.
 */
void unwind__lock_dsos(void)
{
	pthread_mutex_lock(&dsos_lock);
}

void unwind__unlock_dsos(void)
{
	pthread_mutex_unlock(&dsos_lock);
}

struct unwind_thread *thread__findnew_unwind(struct thread *thread)
{
	if (!thread__unwind(thread))
		thread__set_unwind(thread, zalloc(sizeof(struct unwind_thread)));
	return thread__unwind(thread);
}

void unwind_sample__exit(struct unwind_sample *us)
{
	while (us->nr_maps)
		map__put(us->maps[--us->nr_maps].map);
	free(us->maps);
	map__put(us->stack);
	free(us->chain.frames);
	free(us->result.callchain);
	thread__put(us->thread);
}

void unwind_sample__delete(struct unwind_sample *us)
{
	if (us)
		unwind_sample__exit(us);
	free(us);
}

bool machine__is_recording(const struct machine *machine)
{
	return machine && machine->unwind && machine->unwind->is_recording;
}
