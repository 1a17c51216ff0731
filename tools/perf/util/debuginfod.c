// SPDX-License-Identifier: GPL-2.0
/* Some distributions name a server for everyone, so ask it little, and never wait in silence. */
#include "debuginfod.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <linux/compiler.h>
#include <linux/string.h>

#include "debug.h"
#include "dso.h"
#include "session.h"
#include "strbuf.h"
#include "vdso.h"

/* The library takes its settings only from the environment. */
#define URLS		"DEBUGINFOD_URLS"
#define TIMEOUT		"DEBUGINFOD_TIMEOUT"
#define RETRY_LIMIT	"DEBUGINFOD_RETRY_LIMIT"

enum debuginfod_use debuginfod_use;

int debuginfod__option(const struct option *opt __maybe_unused, const char *arg __maybe_unused,
		       int unset)
{
	debuginfod_use = unset ? DEBUGINFOD_FOR_NOTHING : DEBUGINFOD_FOR_SYMBOLS;
	return 0;
}

/* Keep libdw from asking on its own, until the result is passed to debuginfod__unmute(). */
char *debuginfod__mute(void)
{
	const char *set = getenv(URLS);
	char *urls = set && *set ? strdup(set) : NULL;

	if (urls)
		setenv(URLS, "", /*overwrite=*/1);
	return urls;
}

void debuginfod__unmute(char *urls)
{
	if (urls)
		setenv(URLS, urls, /*overwrite=*/1);
	free(urls);
}

#ifdef HAVE_DEBUGINFOD_SUPPORT
#include <elfutils/debuginfod.h>

/* In seconds. A server may have to unpack a large package before it answers. */
#define DEFAULT_TIMEOUT	"30"
#define PROBE_TIMEOUT	"3"

static int on_progress(debuginfod_client *client, long done __maybe_unused,
		       long total __maybe_unused)
{
	const char *name = debuginfod_get_user_data(client);

	if (name)
		pr_info("Asking debuginfod at %s for %s...\n", getenv(URLS), name);
	debuginfod_set_user_data(client, NULL);
	return session_done();
}

/* Return 0 or a negative error. If a server has the file, @path is where it is now. */
static int ask(const char *name, const void *id, size_t size, bool debug_info, char **path)
{
	debuginfod_client *client = debuginfod_begin();
	int fd;

	if (!client)
		return -ENOMEM;

	debuginfod_set_user_data(client, (void *)name);
	debuginfod_set_progressfn(client, on_progress);
	fd = debug_info ? debuginfod_find_debuginfo(client, id, size, path) :
			  debuginfod_find_executable(client, id, size, path);
	debuginfod_end(client);
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;

	close(fd);
	return 0;
}

/* Ask for a file that no cache has an answer about. */
static bool answers(const char *url)
{
	static unsigned int count;
	unsigned long id[] = { time(NULL), getpid(), count++ };

	setenv(URLS, url, /*overwrite=*/1);
	return !ask(/*name=*/NULL, id, sizeof(id), /*debug_info=*/false, /*path=*/NULL);
}

/* All servers are asked at once, so a failure does not say which it was. */
static void drop_failed_servers(void)
{
	char *urls = debuginfod__mute(), *timeout = strdup(getenv(TIMEOUT)), *url, *rest;
	struct strbuf left = STRBUF_INIT, failed = STRBUF_INIT;
	bool is_alone = urls && !strchr(strim(urls), ' ');

	setenv(TIMEOUT, PROBE_TIMEOUT, /*overwrite=*/1);
	for (url = urls ? strtok_r(urls, " ", &rest) : NULL; url && !session_done();
	     url = strtok_r(NULL, " ", &rest)) {
		struct strbuf *list = !is_alone && answers(url) ? &left : &failed;

		strbuf_addf(list, "%s%s", list->len ? " " : "", url);
	}

	/* One of them answers only when it has nothing to give. */
	if (!failed.len) {
		failed = left;
		left = (struct strbuf)STRBUF_INIT;
	}
	pr_warning("debuginfod at %s has failed, and is not asked again.\n", failed.buf);

	setenv(URLS, left.buf, /*overwrite=*/1);
	setenv(TIMEOUT, timeout ?: DEFAULT_TIMEOUT, /*overwrite=*/1);
	strbuf_release(&left);
	strbuf_release(&failed);
	free(timeout);
	free(urls);
}

/*
 * Get the file @name, which has this build-id, or its debug information, if the user allows.
 * Return its path in debuginfod's cache, to be freed, or NULL.
 */
char *debuginfod__fetch(const char *name, const void *id, size_t size, bool debug_info)
{
	const char *urls = getenv(URLS);
	time_t start = time(NULL), timeout;
	char *path = NULL;
	int err;

	if (!urls || !*urls || session_done() || debuginfod_use == DEBUGINFOD_FOR_NOTHING ||
	    (debug_info && debuginfod_use != DEBUGINFOD_FOR_SYMBOLS))
		return NULL;

	setenv(TIMEOUT, DEFAULT_TIMEOUT, /*overwrite=*/0);
	setenv(RETRY_LIMIT, "0", /*overwrite=*/0);
	timeout = atol(getenv(TIMEOUT));

	err = ask(name, id, size, debug_info, &path);
	if (!path && !session_done() && (err || (timeout > 1 && time(NULL) - start >= timeout)))
		drop_failed_servers();
	return path;
}
#else
char *debuginfod__fetch(const char *name __maybe_unused, const void *id __maybe_unused,
			size_t size __maybe_unused, bool debug_info __maybe_unused)
{
	return NULL;
}
#endif

char *dso__debuginfod_fetch(struct dso *dso, bool debug_info)
{
	const struct build_id *bid = dso__bid(dso);

	if (!dso__has_build_id(dso) || dso__kernel(dso) || dso__is_vdso(dso))
		return NULL;

	return debuginfod__fetch(dso__short_name(dso), bid->data, bid->size, debug_info);
}
