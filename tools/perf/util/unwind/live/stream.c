// SPDX-License-Identifier: GPL-2.0
/*
 * --unwind for a command that writes no file. It reads the events that perf record would
 * write. Symbols and a terminal can keep it busy for long, so another thread drains.
 */
#include "unwind/live/parts.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <internal/evlist.h>
#include <linux/ctype.h>
#include <linux/zalloc.h>

#include "build-id.h"
#include "callchain.h"
#include "debug.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "mmap.h"
#include "record.h"
#include "strbuf.h"
#include "synthetic-events.h"
#include "tool.h"
#include "unwind/sample/entry.h"
#include "unwind/sample/recorded.h"
#include "unwind/sample/state.h"

/* If so much is waiting for the command, draining pauses. */
#define MAX_UNREAD	(64 << 20)
#define READ_WAIT_MS	100

struct unwind_stream {
	struct evlist		*evlist;
	/* The same events as they were opened. The command's describe what it gets. */
	struct evlist		*opened;
	struct unwind_store	store;
	struct unwind_live	*live;
	struct perf_tool	tool;
	unwind_stream_take_t	*take;
	void			*arg;
	pthread_t		reader;
	bool			has_reader;
	int			wake_fd;	/* the reader has changed what follows */

	/* It protects all that follows. */
	struct mutex		lock;
	struct cond		taken;
	struct strbuf		unread;
	bool			must_end, is_abandoned;
	int			status;		/* 1 while there may be more, else 0 or an error */
};

/*
 * Call this for --unwind when the options have been parsed. @call_graph is the argument of
 * --call-graph, or NULL. Return 0, or a negative number after saying why not.
 */
int unwind_stream__setup(struct record_opts *opts, const char *call_graph)
{
	const char *conflict = NULL;

	if (!IS_BUILTIN(HAVE_DWARF_UNWIND_SUPPORT))
		conflict = "this perf was built without an unwinder";
	else if (call_graph && !strstr(call_graph, "dwarf"))
		conflict = "it implies --call-graph dwarf";
	else if (opts->overwrite)
		conflict = "with --overwrite, the maps are not known in time";

	if (conflict) {
		pr_err("--unwind cannot be used here: %s.\n", conflict);
		return -EINVAL;
	}

	opts->sample_time = true;
	opts->sample_time_set = true;
	opts->no_buffering = false;
	opts->record_data_mmap = true;
	if (call_graph)
		return 0;
	return record_opts__parse_callchain(opts, &callchain_param, "dwarf", /*unset=*/false);
}

/* Call this in place of evlist__config(). Return 0 or -ENOMEM. */
int unwind_stream__config(struct evlist *evlist, struct record_opts *opts, const char *call_graph)
{
	const char *size = call_graph ? strstr(call_graph, "dwarf,") : NULL;
	struct evsel *evsel;

	unwind_buffers__choose(evlist, opts, !size || !isdigit(size[strlen("dwarf,")]));
	evlist__config(evlist, opts, &callchain_param);
	evlist__for_each_entry(evlist, evsel) {
		if (evsel__store_chains(evsel, /*keep_regs=*/false))
			return -ENOMEM;
	}
	unwind_buffers__wake_early(evlist, opts);
	return evlist__request_notes(evlist, opts) < 0 ? -ENOMEM : 0;
}

/* Add to @opened what it takes to parse the samples of @evsel, which is rewritten from now on. */
static int move_event(struct evlist *opened, struct evsel *evsel)
{
	struct evsel *copy = evsel__new(&evsel->core.attr);

	if (!copy)
		return -ENOMEM;

	evlist__add(opened, copy);
	copy->name = strdup(evsel__name(evsel));
	if (!copy->name || perf_evsel__alloc_id(&copy->core, 1, evsel->core.ids))
		return -ENOMEM;

	for (u32 i = 0; i < evsel->core.ids; i++)
		perf_evlist__id_add(evlist__core(opened), &copy->core, 0, i, evsel->core.id[i]);

	evsel__describe_rewritten(evsel, &evsel->core.attr);
	copy->unwind = evsel->unwind;
	evsel->unwind = NULL;
	return 0;
}

static int add_events(void *arg, void *events, size_t size)
{
	struct unwind_stream *stream = arg;
	int ret;

	mutex_lock(&stream->lock);
	while (stream->unread.len > MAX_UNREAD && !stream->is_abandoned)
		cond_wait(&stream->taken, &stream->lock);
	ret = stream->is_abandoned ? -ECANCELED : strbuf_add(&stream->unread, events, size);
	mutex_unlock(&stream->lock);

	eventfd_write(stream->wake_fd, 1);
	return ret;
}

static void *drain_rings(void *arg)
{
	struct unwind_stream *stream = arg;
	struct perf_evlist *core = evlist__core(stream->evlist);
	struct mmap *rings = evlist__mmap(stream->evlist);
	bool is_last = false;
	int ret = 0;

	drain__be_prompt();
	while (ret >= 0 && !is_last) {
		unwind_live__poll(stream->live, /*reader=*/0, &core->pollfd);
		is_last = !evlist__filter_pollfd(stream->evlist, POLLERR | POLLHUP | POLLNVAL);
		mutex_lock(&stream->lock);
		is_last |= stream->must_end;
		mutex_unlock(&stream->lock);

		for (int i = 0; ret >= 0 && rings && i < core->nr_mmaps; i++) {
			if (rings[i].core.base)
				ret = unwind_live__drain(stream->live, /*reader=*/0, &rings[i]);
		}
		ret = ret < 0 ? ret : unwind_live__round(stream->live, is_last);
	}

	mutex_lock(&stream->lock);
	stream->status = min(ret, 0);
	mutex_unlock(&stream->lock);
	eventfd_write(stream->wake_fd, 1);
	return NULL;
}

static int tell(const struct perf_tool *tool, union perf_event *event,
		struct perf_sample *sample __maybe_unused, struct machine *machine __maybe_unused)
{
	return unwind_live__tell(container_of(tool, struct unwind_stream, tool)->live, event);
}

void unwind_stream__delete(struct unwind_stream *stream)
{
	if (!stream)
		return;

	mutex_lock(&stream->lock);
	stream->must_end = true;
	stream->is_abandoned = true;
	cond_signal(&stream->taken);
	mutex_unlock(&stream->lock);
	if (stream->has_reader)
		pthread_join(stream->reader, NULL);

	unwind_live__delete(stream->live);
	if (stream->wake_fd >= 0)
		close(stream->wake_fd);
	strbuf_release(&stream->unread);
	cond_destroy(&stream->taken);
	mutex_destroy(&stream->lock);
	if (stream->opened)
		evlist__put(stream->opened);
	free(stream);
}

/*
 * The events are open and mapped, and not yet enabled. @machine is the command's. Return NULL
 * after saying why, or else a stream that gives @take each event in the order of time.
 */
struct unwind_stream *unwind_stream__new(struct evlist *evlist, struct record_opts *opts,
					 struct machine *machine, pid_t ignored_pid,
					 unwind_stream_take_t *take, void *arg)
{
	struct unwind_stream *stream = zalloc(sizeof(*stream));
	struct evsel *evsel;

	if (!stream)
		goto fail;

	*stream = (struct unwind_stream){
		.evlist = evlist, .opened = evlist__new(), .store.keep = UNWIND_KEEP_NONE,
		.take = take, .arg = arg, .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.status = 1,
	};
	mutex_init(&stream->lock);
	cond_init(&stream->taken);
	evlist__for_each_entry(evlist, evsel) {
		if (!stream->opened || move_event(stream->opened, evsel))
			goto fail;
	}

	disable_buildid_cache();
	stream->live = unwind_live__new(evlist, &(struct unwind_live_opts){
		.parser = stream->opened, .store = &stream->store, .ignored_pid = ignored_pid,
		.write = add_events, .arg = stream,
	});
	if (!stream->live || stream->wake_fd < 0 ||
	    __machine__synthesize_threads(machine, &stream->tool, &opts->target,
					  evlist__core(evlist)->threads, tell, /*needs_mmap=*/true,
					  /*data_mmap=*/true, /*nr_threads_synthesize=*/1) < 0)
		goto fail;

	errno = unwind_thread__start(&stream->reader, drain_rings, stream);
	stream->has_reader = !errno;
	if (stream->has_reader)
		return stream;
fail:
	pr_err("Failed to start the unwinder: %m\n");
	unwind_stream__delete(stream);
	return NULL;
}

/*
 * Wait a moment for events, and deliver those that have been unwound. With @must_end, no more
 * are to come into the ring buffers. Return 1 if more may follow, else 0 or a negative number.
 */
int unwind_stream__read(struct unwind_stream *stream, bool must_end)
{
	struct strbuf events;
	int status, ret = 0;

	poll(&(struct pollfd){ .fd = stream->wake_fd, .events = POLLIN }, 1, READ_WAIT_MS);
	eventfd_read(stream->wake_fd, &(eventfd_t){ 0 });

	mutex_lock(&stream->lock);
	stream->must_end |= must_end;
	status = stream->status;
	events = stream->unread;
	stream->unread = (struct strbuf){};
	cond_signal(&stream->taken);
	mutex_unlock(&stream->lock);

	for (size_t at = 0; ret >= 0 && at < events.len;) {
		union perf_event *event = (void *)events.buf + at;

		at += event->header.size;
		ret = stream->take(stream->arg, event);
	}
	strbuf_release(&events);
	return ret < 0 ? ret : status;
}
