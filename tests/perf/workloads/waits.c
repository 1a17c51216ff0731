// SPDX-License-Identifier: GPL-2.0
/*
 * Threads that sleep, wait for a lock and wait for a pipe, for so many milliseconds. Each
 * prints its name, its ID and its wall time in nanoseconds. With "rally", two threads only
 * wake each other, so many times.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define noipa __attribute__((noipa))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];
static long long end;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static noipa void work(void)
{
	for (long long until = now() + 500000; now() < until;)
		;
}

static noipa int sleeper(void)
{
	return usleep(4000) + 1;
}

static noipa int holder(void)
{
	pthread_mutex_lock(&lock);
	usleep(5000);
	return pthread_mutex_unlock(&lock) + 1;
}

static noipa int locker(void)
{
	pthread_mutex_lock(&lock);
	return pthread_mutex_unlock(&lock) + 1;
}

static noipa int writer(void)
{
	usleep(3000);
	return write(there[1], "", 1) + 1;
}

static noipa int reader(void)
{
	return read(there[0], &(char){ 0 }, 1) + 1;
}

static struct role {
	const char *name;
	int (*wait)(void);
	pthread_t thread;
} roles[] = {
	{ "sleeper", sleeper }, { "holder", holder }, { "locker", locker }, { "writer", writer },
	{ "reader", reader },
};

static void *play(void *arg)
{
	struct role *role = arg;
	long long start = now();

	while (now() < end) {
		role->wait();
		work();
	}
	if (role->wait == writer)
		close(there[1]);
	printf("%s %d %lld\n", role->name, gettid(), now() - start);
	return NULL;
}

static void *answer(void *unused)
{
	while (read(there[0], &(char){ 0 }, 1) == 1 && write(back[1], "", 1) == 1)
		;
	return NULL;
}

static int rally(long count)
{
	pthread_t other;

	pthread_create(&other, NULL, answer, NULL);
	while (count && write(there[1], "", 1) == 1 && read(back[0], &(char){ 0 }, 1) == 1)
		count--;
	return !!count;
}

int main(int argc, char **argv)
{
	if (argc < 2 || pipe(there) || pipe(back))
		return 2;
	if (argc == 3 && !strcmp(argv[1], "rally"))
		return rally(atol(argv[2]));

	end = now() + atol(argv[1]) * 1000000;
	for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++)
		pthread_create(&roles[i].thread, NULL, play, &roles[i]);
	for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++)
		pthread_join(roles[i].thread, NULL);
	return 0;
}
