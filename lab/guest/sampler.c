// SPDX-License-Identifier: GPL-2.0
/*
 * Run the jobs in the file "jobs": open the given events, run a loop, and save
 * each event's raw records to "records-JOB-EVENT". For each job, print the
 * errno of perf_event_open() and what the loop measured.
 *
 * scripts/precise/lab/sampler.py writes the jobs and reads the results.
 */
#define _GNU_SOURCE
#include <cpuid.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <linux/perf_event.h>

#include "handlers.h"
#include "loops.h"
#ifdef SHADOW_LOOPS
#include "shadow_loops.h"
#endif

#define MAX_EVENTS	2
#define RING_PAGES	256
#define LEAF_MARK	0x4d41524b

struct job {
	char loop[16];
	__u32 rounds, laps, events, bpf, whole_cpu;
	char attr[MAX_EVENTS][128];
};

struct event {
	int fd;
	struct perf_event_mmap_page *ring;
	FILE *file;
};

static void map_ring(struct event *event, int job, int index)
{
	char name[32];

	snprintf(name, sizeof(name), "records-%d-%d", job, index);
	event->file = fopen(name, "w");
	event->ring = mmap(NULL, (1 + RING_PAGES) * 4096, PROT_READ | PROT_WRITE, MAP_SHARED,
			   event->fd, 0);
	if (!event->file || event->ring == MAP_FAILED)
		err(1, "%s", name);
}

static void save_records(struct event *event)
{
	struct perf_event_mmap_page *ring = event->ring;
	__u64 head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);

	while (ring->data_tail < head) {
		size_t offset = ring->data_tail % ring->data_size;
		size_t size = head - ring->data_tail;

		if (size > ring->data_size - offset)
			size = ring->data_size - offset;
		if (fwrite((char *)ring + ring->data_offset + offset, size, 1, event->file) != 1)
			err(1, "saving records");
		__atomic_store_n(&ring->data_tail, ring->data_tail + size, __ATOMIC_RELEASE);
	}
}

static void sample(const struct job *job, int number, struct event *events)
{
	loop_fn *loop = find_loop(job->loop);
	unsigned int ignored;

	if (!loop)
		errx(1, "there is no loop '%s'", job->loop);
	for (int i = 0; i < job->events; i++)
		map_ring(&events[i], number, i);
	if (job->bpf == HANDLER_FILTER)
		attach_filter(events[0].fd);
	else if (job->bpf == HANDLER_OUTPUT)
		attach_output(events[0].fd, events[1].fd);

	__cpuid_count(LEAF_MARK, number, ignored, ignored, ignored, ignored);
	for (int i = 0; i < job->events; i++)
		ioctl(events[i].fd, PERF_EVENT_IOC_ENABLE, 0);
	for (int round = 0; round < job->rounds; round++) {
		loop(job->laps, events[0].fd);
		for (int i = 0; i < job->events; i++)
			save_records(&events[i]);
	}

	for (int i = 0; i < job->events; i++)
		ioctl(events[i].fd, PERF_EVENT_IOC_DISABLE, 0);
	for (int i = 0; i < job->events; i++) {
		save_records(&events[i]);
		fclose(events[i].file);
		munmap(events[i].ring, (1 + RING_PAGES) * 4096);
	}
}

int main(void)
{
	FILE *jobs = fopen("jobs", "r");
	struct job job;

	if (!jobs)
		err(1, "jobs");
	for (int number = 0; fread(&job, sizeof(job), 1, jobs); number++) {
		struct event events[MAX_EVENTS];
		int opened, error = 0;

		for (opened = 0; opened < job.events; opened++) {
			events[opened].fd = syscall(SYS_perf_event_open, job.attr[opened],
						    -job.whole_cpu, job.whole_cpu - 1, -1, 0);
			if (events[opened].fd < 0) {
				error = errno;
				break;
			}
		}
		measured = 0;
		if (!error && job.rounds)
			sample(&job, number, events);
		while (opened--)
			close(events[opened].fd);
		printf("%d %llu\n", error, measured);
	}
	return 0;
}
