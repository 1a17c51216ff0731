// SPDX-License-Identifier: GPL-2.0
/* One line of progress on the terminal, for work that turns out to take a while. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <linux/kernel.h>

#include "../progress.h"
#include "debug.h"

#define QUIET_SECONDS	2

static struct timespec start;
static int shown;

static void stdio_progress__init(struct ui_progress *p)
{
	p->step = p->total / 100 ?: 1;
	p->next = p->step;
}

static void stdio_progress__finish(void)
{
	if (shown)
		fprintf(stderr, "\r%*s\r", shown, "");
	shown = 0;
}

static void stdio_progress__update(struct ui_progress *p)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (now.tv_nsec < start.tv_nsec)
		now.tv_sec--;
	if (now.tv_sec - start.tv_sec < QUIET_SECONDS || !p->total)
		return;

	stdio_progress__finish();
	shown = fprintf(stderr, "%s %3.0f%%", p->title, 100.0 * min(p->curr, p->total) / p->total);
	fputc('\r', stderr);
}

/* Call this if nothing else is written to the terminal while the work goes on. */
void stdio_progress__setup(void)
{
	static struct ui_progress_ops ops = {
		.init	= stdio_progress__init,
		.update	= stdio_progress__update,
		.finish	= stdio_progress__finish,
	};

	if (quiet || verbose > 0 || dump_trace || !isatty(STDERR_FILENO) ||
	    tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;

	clock_gettime(CLOCK_MONOTONIC, &start);
	ui_progress__ops = &ops;
}
