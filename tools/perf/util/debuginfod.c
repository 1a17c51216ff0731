// SPDX-License-Identifier: GPL-2.0
#include "debuginfod.h"

#ifdef HAVE_DEBUGINFOD_SUPPORT
#include <elfutils/debuginfod.h>
#include <stdlib.h>
#include <unistd.h>

#include "debug.h"
#include "dso.h"
#include "vdso.h"

static int say_once(debuginfod_client *client, long done __maybe_unused, long total __maybe_unused)
{
	const struct dso *dso = debuginfod_get_user_data(client);

	if (dso && debuginfod_get_url(client)) {
		pr_info("Downloading %s from debuginfod...\n", dso__short_name(dso));
		debuginfod_set_user_data(client, NULL);
	}
	return 0;
}

/*
 * Get the file of @dso, or its debug information, from the servers that the user has
 * named in DEBUGINFOD_URLS. Return its path in their cache, to be freed, or NULL.
 */
char *dso__debuginfod_fetch(struct dso *dso, bool debug_info)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	const struct build_id *bid = dso__bid(dso);
	debuginfod_client *client;
	char *path = NULL;
	int fd;

	if (!urls || !*urls || !dso__has_build_id(dso) || dso__kernel(dso) || dso__is_vdso(dso))
		return NULL;

	client = debuginfod_begin();
	if (!client)
		return NULL;

	debuginfod_set_user_data(client, dso);
	debuginfod_set_progressfn(client, say_once);
	fd = debug_info ? debuginfod_find_debuginfo(client, bid->data, bid->size, &path) :
			  debuginfod_find_executable(client, bid->data, bid->size, &path);
	debuginfod_end(client);
	if (fd < 0)
		return NULL;

	close(fd);
	return path;
}
#endif
