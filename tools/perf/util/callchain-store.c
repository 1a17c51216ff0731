// SPDX-License-Identifier: GPL-2.0
/*
 * With --children, a chain goes into one tree for each of its frames, and nearly all of those
 * trees' nodes are too light to be shown. So keep each distinct chain once, with its weight,
 * and grow a tree only when it is sorted, and only as far as it is shown.
 *
 * The frames must not be branches, whose counts differ from one sample to the next.
 */
#include "callchain-store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "callchain.h"
#include "hashmap.h"
#include "map.h"
#include "symbol.h"

struct frame {
	/* These four tell frames apart. Those that the trees do not go by are 0. */
	const struct dso	*dso;
	const struct symbol	*sym;
	const char		*srcline;
	u64			ip;
	/* The first of its kind. */
	struct callchain_list	call;
};

/* The frames of @chain, less the first @skip, belong in the tree of @root. */
struct callchain_use {
	struct callchain_root	*root;
	struct chain		*chain;
	struct callchain_use	*older;
	u32			skip;
};

struct chain {
	size_t			hash;
	u64			period;
	u32			count;
	u32			nr_frames, nr_uses;
	const struct frame	**frames;
	struct callchain_use	*uses;
};

struct callchain_store {
	struct hashmap		frames, chains;
	/* The current sample, and for how many elements its arrays have room. */
	struct chain		sample;
	u32			max_frames, max_uses;
};

static size_t mix(size_t hash, u64 value)
{
	return (hash ^ value ^ (hash >> 29)) * GOLDEN_RATIO_PRIME;
}

static size_t frame__hash(long key, void *ctx __maybe_unused)
{
	const struct frame *frame = (const void *)key;

	return mix((long)frame->sym, frame->ip);
}

static bool frame__equal(long key1, long key2, void *ctx __maybe_unused)
{
	const struct frame *a = (const void *)key1, *b = (const void *)key2;

	return a->sym == b->sym && a->dso == b->dso && a->ip == b->ip && a->srcline == b->srcline;
}

static size_t chain__hash(long key, void *ctx __maybe_unused)
{
	return ((const struct chain *)key)->hash;
}

static bool chain__equal(long key1, long key2, void *ctx __maybe_unused)
{
	const struct chain *a = (const void *)key1, *b = (const void *)key2;

	if (a->hash != b->hash || a->nr_frames != b->nr_frames || a->nr_uses != b->nr_uses)
		return false;

	for (u32 i = 0; i < a->nr_uses; i++) {
		if (a->uses[i].root != b->uses[i].root || a->uses[i].skip != b->uses[i].skip)
			return false;
	}
	return !memcmp(a->frames, b->frames, a->nr_frames * sizeof(*a->frames));
}

struct callchain_store *callchain_store__new(void)
{
	struct callchain_store *store = zalloc(sizeof(*store));

	if (store) {
		hashmap__init(&store->frames, frame__hash, frame__equal, /*ctx=*/NULL);
		hashmap__init(&store->chains, chain__hash, chain__equal, /*ctx=*/NULL);
	}
	return store;
}

/* Afterwards, the trees can only be freed. */
void callchain_store__delete(struct callchain_store *store)
{
	struct hashmap_entry *entry;
	size_t bucket;

	if (!store)
		return;

	hashmap__for_each_entry(&store->chains, entry, bucket)
		free(entry->pvalue);
	hashmap__for_each_entry(&store->frames, entry, bucket) {
		struct frame *frame = entry->pvalue;

		map_symbol__exit(&frame->call.ms);
		free(frame);
	}
	hashmap__clear(&store->chains);
	hashmap__clear(&store->frames);
	free(store->sample.frames);
	free(store->sample.uses);
	free(store);
}

static const struct frame *findnew_frame(struct callchain_store *store,
					 struct callchain_cursor_node *node)
{
	bool by_function = callchain_param.key == CCKEY_FUNCTION && node->ms.sym;
	struct frame key, *frame;

	key.dso = node->ms.map ? map__dso(node->ms.map) : NULL;
	key.sym = node->ms.sym;
	key.srcline = by_function ? NULL : node->srcline;
	key.ip = by_function ? 0 : node->ip;
	if (hashmap__find(&store->frames, &key, &frame))
		return frame;

	frame = malloc(sizeof(*frame));
	if (!frame)
		return NULL;

	key.call = (struct callchain_list){ .ip = node->ip, .srcline = node->srcline };
	*frame = key;
	if (hashmap__add(&store->frames, frame, frame)) {
		free(frame);
		return NULL;
	}
	map_symbol__copy(&frame->call.ms, &node->ms);
	return frame;
}

/* Copy the current sample, and tell its trees about it. */
static struct chain *new_chain(struct callchain_store *store)
{
	const struct chain *sample = &store->sample;
	size_t uses = sample->nr_uses * sizeof(*sample->uses);
	size_t frames = sample->nr_frames * sizeof(*sample->frames);
	struct chain *chain = malloc(sizeof(*chain) + uses + frames);

	if (!chain)
		return NULL;

	*chain = *sample;
	chain->uses = memcpy(chain + 1, sample->uses, uses);
	chain->frames = memcpy(chain->uses + chain->nr_uses, sample->frames, frames);
	if (hashmap__add(&store->chains, chain, chain)) {
		free(chain);
		return NULL;
	}

	for (struct callchain_use *use = chain->uses; use < chain->uses + chain->nr_uses; use++) {
		struct callchain_root *root = use->root;

		use->chain = chain;
		use->older = root->uses;
		root->uses = use;
		root->nr_uses++;
		root->max_depth = max_t(u64, root->max_depth, chain->nr_frames - use->skip);
	}
	return chain;
}

/*
 * The chain that is added next goes to @root, less its first @skip frames. Nothing may be
 * put there by callchain_append().
 */
int callchain_store__aim(struct callchain_store *store, struct callchain_root *root, u32 skip)
{
	struct chain *sample = &store->sample;

	if (sample->nr_uses == store->max_uses) {
		void *uses = reallocarray(sample->uses, 2 * store->max_uses + 1,
					  sizeof(*sample->uses));

		if (!uses)
			return -ENOMEM;
		sample->uses = uses;
		store->max_uses = 2 * store->max_uses + 1;
	}
	sample->uses[sample->nr_uses++] = (struct callchain_use){ .root = root, .skip = skip };
	sample->hash = mix(sample->hash, (long)root);
	return 0;
}

static int add_sample(struct callchain_store *store, struct callchain_cursor *cursor, u64 period)
{
	struct callchain_cursor_node *node = cursor->first;
	struct chain *sample = &store->sample, *chain;

	if (cursor->nr > store->max_frames) {
		void *frames = reallocarray(sample->frames, cursor->nr, sizeof(*sample->frames));

		if (!frames)
			return -ENOMEM;
		sample->frames = frames;
		store->max_frames = cursor->nr;
	}

	sample->nr_frames = cursor->nr;
	for (u32 i = 0; i < sample->nr_frames; i++, node = node->next) {
		sample->frames[i] = findnew_frame(store, node);
		if (!sample->frames[i])
			return -ENOMEM;
		sample->hash = mix(sample->hash, (long)sample->frames[i]);
	}

	if (!hashmap__find(&store->chains, sample, &chain))
		chain = new_chain(store);
	if (!chain)
		return -ENOMEM;

	chain->period += period;
	chain->count++;
	for (u32 i = 0; i < chain->nr_uses; i++)
		chain->uses[i].root->stored_period += period;
	return 0;
}

int callchain_store__add(struct callchain_store *store, struct callchain_cursor *cursor,
			 u64 period)
{
	int err = cursor->nr && store->sample.nr_uses ? add_sample(store, cursor, period) : 0;

	store->sample.nr_uses = 0;
	store->sample.hash = 0;
	return err;
}

/* Neither tree has been grown yet, and no more samples come. */
void callchain_root__take_stored(struct callchain_root *dst, struct callchain_root *src)
{
	struct callchain_use **oldest = &src->uses;

	while (*oldest)
		oldest = &(*oldest)->older;
	*oldest = dst->uses;

	dst->uses = src->uses;
	dst->nr_uses += src->nr_uses;
	dst->stored_period += src->stored_period;
	src->uses = NULL;
}

/* What is left of a chain on its way down a tree. */
struct path {
	const struct frame	**frame, **end;
	u64			period;
	u32			count;
	/* The next that goes the same way, in the order in which they were first seen. */
	struct path		*next;

	/* The first of such a group stands for it. */
	struct rb_node		rb_node;
	struct path		*last;
	u64			group_period;
	/* Once the group has a node whose children are still to be made: */
	struct callchain_node	*node;
	struct path		*todo;
};

static int frame__cmp(const struct frame *in_tree, const struct frame *frame)
{
	return in_tree == frame ? 0 : callchain_list__cmp(&in_tree->call, &frame->call);
}

/* Group the paths that have not ended by their next frame, in the order of a node's children. */
static void group_paths(struct path *path, struct rb_root *groups)
{
	for (struct path *next; path; path = next) {
		struct rb_node **link = &groups->rb_node, *parent = NULL;
		struct path *group = NULL;

		next = path->next;
		path->next = NULL;
		if (path->frame == path->end)
			continue;

		while (*link) {
			int cmp;

			parent = *link;
			group = rb_entry(parent, struct path, rb_node);
			cmp = frame__cmp(*group->frame, *path->frame);
			if (!cmp)
				break;
			link = cmp < 0 ? &parent->rb_left : &parent->rb_right;
		}

		if (*link) {
			group->last->next = path;
		} else {
			group = path;
			group->group_period = 0;
			rb_link_node(&group->rb_node, parent, link);
			rb_insert_color(&group->rb_node, groups);
		}
		group->last = path;
		group->group_period += path->period;
	}
}

/* For how many frames do all paths of @group agree? */
static u32 common_length(const struct path *group)
{
	u32 length = group->end - group->frame;

	for (const struct path *path = group->next; path && length > 1; path = path->next) {
		u32 i = 1;

		while (i < length && path->frame + i < path->end &&
		       !frame__cmp(group->frame[i], path->frame[i]))
			i++;
		length = i;
	}
	return length;
}

/* Give @node the frames that @group has in common, and move its paths past them. */
static int fill_node(struct callchain_node *node, struct path *group)
{
	node->val_nr = common_length(group);
	for (u32 i = 0; i < node->val_nr; i++) {
		struct callchain_list *call = malloc(sizeof(*call));

		if (!call)
			return -ENOMEM;
		*call = group->frame[i]->call;
		map_symbol__copy(&call->ms, (struct map_symbol *)&group->frame[i]->call.ms);
		list_add_tail(&call->list, &node->val);
	}

	for (struct path *path = group; path; path = path->next) {
		path->frame += node->val_nr;
		if (path->frame == path->end) {
			node->hit += path->period;
			node->count += path->count;
		} else {
			node->children_hit += path->period;
			node->children_count += path->count;
		}
	}
	return 0;
}

/* Make the children of @parent from @paths, and put each one's group on the list @todo. */
static int add_children(struct callchain_node *parent, struct path *paths, u64 min_hit,
			struct path **todo)
{
	struct rb_node **link = &parent->rb_root_in.rb_node, *last = NULL;
	struct rb_root groups = RB_ROOT;

	group_paths(paths, &groups);
	for (struct rb_node *nd = rb_first(&groups); nd; nd = rb_next(nd)) {
		struct path *group = rb_entry(nd, struct path, rb_node);
		struct callchain_node *node;

		if (group->group_period < min_hit)
			continue;

		node = zalloc(sizeof(*node));
		if (!node)
			return -ENOMEM;
		node->parent = parent;
		INIT_LIST_HEAD(&node->val);
		INIT_LIST_HEAD(&node->parent_val);
		rb_link_node(&node->rb_node_in, last, link);
		rb_insert_color(&node->rb_node_in, &parent->rb_root_in);
		last = &node->rb_node_in;
		link = &last->rb_right;

		if (fill_node(node, group))
			return -ENOMEM;
		group->node = node;
		group->todo = *todo;
		*todo = group;
	}
	return 0;
}

/* See to it that the tree of @root has each node with at least @min_hit in or below it. */
int callchain_root__grow(struct callchain_root *root, u64 min_hit)
{
	struct path *paths, *first = NULL, *todo = NULL;
	int err;

	if (!root->uses || root->stored_period < min_hit ||
	    (root->is_grown && root->min_hit <= min_hit))
		return 0;

	paths = calloc(root->nr_uses, sizeof(*paths));
	if (!paths)
		return -ENOMEM;

	free_callchain(root);
	root->node.children_hit = root->stored_period;
	root->node.children_count = 0;
	for (struct callchain_use *use = root->uses; use; use = use->older) {
		struct path *path = first ? first + 1 : paths;

		path->frame = use->chain->frames + use->skip;
		path->end = use->chain->frames + use->chain->nr_frames;
		path->period = use->chain->period;
		path->count = use->chain->count;
		path->next = first;
		first = path;
		root->node.children_count += path->count;
	}

	err = add_children(&root->node, first, min_hit, &todo);
	while (!err && todo) {
		struct path *group = todo;

		todo = group->todo;
		err = add_children(group->node, group, min_hit, &todo);
	}
	free(paths);

	root->is_grown = !err;
	root->min_hit = min_hit;
	return err;
}
