// SPDX-License-Identifier: GPL-2.0
/*
 * Threads that help one other, the owner, with its jobs. Waking a thread costs as much as
 * many samples do. So the owner does its jobs itself, unless they pile up.
 */
#include "unwind/live/parts.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "debug.h"

/* Start a thread that takes no signal, as those have to interrupt the main thread's poll(). */
int unwind_thread__start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	sigset_t most, old;
	int err;

	sigfillset(&most);
	sigdelset(&most, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &most, &old);
	err = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &old, NULL);

	/* The caller could not enter a mount namespace while it shared its root directory. */
	if (!err && unshare(CLONE_FS))
		pr_debug("unwind: cannot enter mount namespaces: %m\n");
	return err;
}

static void run_jobs(struct unwind_pool *pool, int number)
	EXCLUSIVE_LOCKS_REQUIRED(pool->lock)
{
	while (!list_empty(&pool->jobs)) {
		struct unwind_job *job = list_first_entry(&pool->jobs, struct unwind_job, node);

		list_del(&job->node);
		pool->weight -= job->weight;
		mutex_unlock(&pool->lock);

		pool->run(job, number);

		mutex_lock(&pool->lock);
		if (!--pool->nr_unfinished)
			cond_signal(&pool->finished);
	}
}

static void *help(void *arg)
{
	struct unwind_pool *pool = arg;
	int number;

	pool->begin();
	mutex_lock(&pool->lock);
	number = ++pool->last_number;
	while (!pool->must_stop) {
		if (!pool->nr_calls) {
			cond_wait(&pool->called, &pool->lock);
			continue;
		}
		pool->nr_calls--;
		run_jobs(pool, number);
		pool->nr_awake--;
	}
	mutex_unlock(&pool->lock);
	return NULL;
}

static void call_helper(struct unwind_pool *pool)
{
	if (pool->nr_awake == pool->nr_helpers) {
		if (unwind_thread__start(&pool->helpers[pool->nr_helpers], help, pool)) {
			pool->max_helpers = pool->nr_helpers;
			return;
		}
		pool->nr_helpers++;
		pr_debug("unwind: %d threads %s\n", pool->nr_helpers + 1, pool->what);
	}
	pool->nr_awake++;
	pool->nr_calls++;
	cond_signal(&pool->called);
}

/* Have @job done, at the latest by unwind_pool__finish(). */
void unwind_pool__add(struct unwind_pool *pool, struct unwind_job *job)
{
	mutex_lock(&pool->lock);
	list_add_tail(&job->node, &pool->jobs);
	pool->nr_unfinished++;
	pool->weight += job->weight;
	if (pool->nr_awake < pool->max_helpers &&
	    pool->weight > (pool->nr_awake + 1) * pool->weight_for_one)
		call_helper(pool);
	mutex_unlock(&pool->lock);
}

void unwind_pool__finish(struct unwind_pool *pool)
{
	mutex_lock(&pool->lock);
	run_jobs(pool, /*number=*/0);
	while (pool->nr_unfinished)
		cond_wait(&pool->finished, &pool->lock);
	mutex_unlock(&pool->lock);
}

/* The first fields are set, and the others are zeroes. */
void unwind_pool__init(struct unwind_pool *pool)
{
	mutex_init(&pool->lock);
	cond_init(&pool->called);
	cond_init(&pool->finished);
	INIT_LIST_HEAD(&pool->jobs);
}

void unwind_pool__exit(struct unwind_pool *pool)
{
	mutex_lock(&pool->lock);
	pool->must_stop = true;
	cond_broadcast(&pool->called);
	mutex_unlock(&pool->lock);

	while (pool->nr_helpers)
		pthread_join(pool->helpers[--pool->nr_helpers], NULL);
	cond_destroy(&pool->called);
	cond_destroy(&pool->finished);
	mutex_destroy(&pool->lock);
}
