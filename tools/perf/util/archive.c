// SPDX-License-Identifier: GPL-2.0
/* Gather what it takes to read a recording on another machine. archived.h has the layout. */
#include "archive.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/err.h>
#include <linux/string.h>

#include "archived.h"
#include "build-id.h"
#include "callchain.h"
#include "copyfile.h"
#include "debug.h"
#include "dso.h"
#include "event.h"
#include "libdw.h"
#include "machine.h"
#include "map.h"
#include "namespaces.h"
#include "path.h"
#include "session.h"
#include "strlist.h"
#include "symbol.h"
#include "task-file.h"
#include "thread.h"
#include "tool.h"
#include "unwind/sample/dso-file.h"
#include "unwind/sample/entry.h"
#include "util.h"
#include "vdso.h"

struct archive {
	char		top[PATH_MAX];
	/* The recording's directory in there. */
	char		*dir;
	/* The lines of the file that says what to leave out. */
	struct strlist	*excluded;
	FILE		*cached;
	int		err;
};

static int mark_frame(struct callchain_cursor_node *node, void *data __maybe_unused)
{
	if (node->ms.map)
		dso__set_hit(map__dso(node->ms.map));
	return 0;
}

static void mark_address(struct thread *thread, u8 cpumode, u64 addr)
{
	struct addr_location al;

	addr_location__init(&al);
	if (thread__find_map_fb(thread, cpumode, addr, &al))
		dso__set_hit(map__dso(al.map));
	addr_location__exit(&al);
}

static int mark_sample(const struct perf_tool *tool __maybe_unused,
		       union perf_event *event __maybe_unused, struct perf_sample *sample,
		       struct machine *machine)
{
	struct thread *thread = machine__findnew_thread(machine, sample->pid, sample->tid);

	if (!thread)
		return -ENOMEM;

	mark_address(thread, sample->cpumode, sample->ip);
	for (u64 i = 0; sample->branch_stack && i < sample->branch_stack->nr; i++) {
		mark_address(thread, sample->cpumode, perf_sample__branch_entries(sample)[i].from);
		mark_address(thread, sample->cpumode, perf_sample__branch_entries(sample)[i].to);
	}
	sample__for_each_callchain_node(thread, sample, UNWIND_MAX_FRAMES, /*symbols=*/false,
					mark_frame, /*data=*/NULL);
	thread__put(thread);
	return 0;
}

static void leave_out(const char *name, const char *why)
{
	pr_warning("Not in the archive: %s %s.\n", name, why);
}

static void fail(struct archive *archive, const char *path)
{
	archive->err = -errno ?: -EIO;
	pr_err("Cannot write %s: %m\n", path);
}

/* Several DSOs can have one file. */
static void copy_once(struct archive *archive, const char *from, const char *to, mode_t mode)
{
	if (access(to, F_OK) && copyfile_mode(from, to, mode))
		fail(archive, to);
}

/* Name a file in the directory for @dso, and make that. */
static void dso_path(struct archive *archive, struct dso *dso, const char *suffix, char *path)
{
	char dir[PATH_MAX], other[PATH_MAX];
	bool by_inode = dso__archive_dir(dso, archive->dir, ARCHIVED_BY_INODE, dir, sizeof(dir));
	bool by_id = dso__archive_dir(dso, archive->dir, ARCHIVED_BY_BUILD_ID,
				      by_inode ? other : dir, PATH_MAX);

	if (mkdir(dir, 0755) && errno != EEXIST)
		fail(archive, dir);
	if (by_inode && by_id && symlink(strrchr(dir, '/') + 1, other) && errno != EEXIST)
		fail(archive, other);
	scnprintf(path, PATH_MAX, "%s/%s%s", dir, dso__archived_name(dso), suffix);
}

static void __printf(4, 5) add_text(struct archive *archive, struct dso *dso, const char *suffix,
				    const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	FILE *out;

	dso_path(archive, dso, suffix, path);
	out = fopen(path, "we");
	va_start(args, format);
	if (out)
		vfprintf(out, format, args);
	va_end(args);
	if (!out || fclose(out))
		fail(archive, path);
}

static void add_file(struct archive *archive, struct dso *dso, const char *suffix,
		     struct task_file *file)
{
	char path[PATH_MAX];

	dso_path(archive, dso, suffix, path);
	if (task_file__copy(file, path))
		fail(archive, path);
}

/* List the cache's entry for the build-id of @dso, if there is one. */
static bool add_cached(struct archive *archive, struct dso *dso)
{
	char id[SBUILD_ID_SIZE];

	build_id__snprintf(dso__bid(dso), id, sizeof(id));
	if (!dso__has_build_id(dso) || !build_id_cache__cached(id))
		return false;

	fprintf(archive->cached, "%s %s\n", id, dso__long_name(dso));
	return true;
}

/* The cache is outside the mount namespace, the rest inside. */
static struct task_file *open_for(struct dso *dso, const char *path)
{
	struct task_file *file;
	struct nscookie nsc;

	nsinfo__mountns_enter(strstarts(path, buildid_dir) ? NULL : dso__nsinfo(dso), &nsc);
	file = task_file__open(path);
	nsinfo__mountns_exit(&nsc);
	return file;
}

static void add_perf_map(struct archive *archive, struct dso *dso)
{
	struct task_file *file = NULL;
	struct nscookie nsc;
	char path[PATH_MAX], to[PATH_MAX];
	struct stat link;

	mutex_lock(dso__lock(dso));
	dso__perf_map_path(dso, path, sizeof(path));
	mutex_unlock(dso__lock(dso));

	nsinfo__mountns_enter(dso__nsinfo(dso), &nsc);
	if (!lstat(path, &link)) {
		file = task_file__open(path);
		if (!file)
			leave_out(path, "cannot be read");
	}
	nsinfo__mountns_exit(&nsc);

	/* Anyone can put a link into /tmp, and any text passes for a perf map. */
	if (file && link.st_uid != file->st.st_uid && link.st_uid != geteuid()) {
		leave_out(path, "is a link to another user's file");
	} else if (file) {
		/* Unlike a program, it may grow meanwhile. */
		scnprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
		dso_path(archive, dso, "", to);
		copy_once(archive, path, to, (file->st.st_mode | 0600) & 0644);
	}
	task_file__put(file);
}

static bool has_build_id(struct task_file *file, const void *id, size_t size)
{
	struct build_id bid = { .size = 0, };
	char path[PATH_MAX];

	scnprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
	return filename__read_build_id(path, &bid) > 0 &&
	       bid.size == min(size, sizeof(bid.data)) && !memcmp(bid.data, id, bid.size);
}

static void add_shared(const void *id, size_t size, const char *path, void *arg)
{
	struct archive *archive = arg;
	struct task_file *file;
	char to[PATH_MAX];

	archived_shared_path(archive->top, id, size, to, sizeof(to));
	if (!access(to, F_OK))
		return;

	/* The path comes from a program, which could name any file. */
	file = task_file__open(path);
	if (!file)
		leave_out(path, "cannot be read");
	else if (!has_build_id(file, id, size))
		leave_out(path, "has another build-id");
	else if (task_file__copy(file, to))
		fail(archive, to);
	task_file__put(file);
}

/* Does the cache's entry give the reader all that @file does? */
static bool is_cached(struct dso *dso, struct task_file *file)
{
	char path[PATH_MAX];
	struct task_file *cached;
	bool is_same;

	/* Nobody looks into the cache for MiniDebugInfo. */
	if (dso__is_known_by_inode(dso) ||
	    dso__symtab_type(dso) == DSO_BINARY_TYPE__GNU_DEBUGDATA ||
	    !dso__linked_cache_filename(dso, path, sizeof(path)))
		return false;

	cached = task_file__open(path);
	is_same = cached && cached->st.st_size >= file->st.st_size &&
		  !task_file__has_other_code(file, cached);
	task_file__put(cached);
	return is_same;
}

static void add_debug_files(struct archive *archive, struct dso *dso, struct task_file *program,
			    bool has_entry)
{
	const char *path = dso__symsrc_filename(dso);
	struct task_file *symbols = path ? open_for(dso, path) : NULL;
	char entry[PATH_MAX];

	if (has_entry)
		dso__linked_cache_filename(dso, entry, sizeof(entry));
	if (symbols && !task_file__is(program, &symbols->st) &&
	    dso__symtab_type(dso) != DSO_BINARY_TYPE__GNU_DEBUGDATA &&
	    !(has_entry && !strncmp(path, entry, strrchr(entry, '/') - entry)))
		add_file(archive, dso, ".debug", symbols);
	task_file__put(symbols);

	if (libdw__visit_debug_files(dso, add_shared, archive))
		leave_out(dso__long_name(dso), "has its inlined frames in .dwo files");
}

static void add_program(struct archive *archive, struct dso *dso)
{
	struct dso_file *file;
	bool has_entry;

	mutex_lock(dso__lock(dso));
	file = dso_file__new(dso);
	mutex_unlock(dso__lock(dso));

	/* The cache's entry is of use to other tools even where this one needs more. */
	has_entry = !dso__is_known_by_inode(dso) && add_cached(archive, dso);
	if (!file) {
		if (!has_entry)
			leave_out(dso__long_name(dso), "is not in the build-id cache");
	} else if (file->is_not_elf && file->problem) {
		/* All that counts is that it is there. */
		add_text(archive, dso, "", "%s", "");
	} else if (file->problem) {
		leave_out(dso__long_name(dso), file->problem);
	} else {
		if (!has_entry || !is_cached(dso, file->source)) {
			add_file(archive, dso, "", file->source);
			add_text(archive, dso, ".valid", "%" PRIu64 " %" PRIu64 "\n",
				 file->valid.possible, file->valid.certain);
		}
		add_debug_files(archive, dso, file->source, has_entry);
	}
	dso_file__delete(file);
}

/* Is this the kernel that is running? Without a build-id, every reader takes it for that. */
static bool is_running_kernel(struct dso *dso, struct machine *machine)
{
	struct build_id bid = { .size = 0, };

	if (!machine__is_host(machine) || !machine__kernel_map(machine) ||
	    !RC_CHK_EQUAL(dso, map__dso(machine__kernel_map(machine))))
		return false;

	return !dso__has_build_id(dso) ||
	       (!sysfs__read_build_id("/sys/kernel/notes", &bid) && dso__build_id_equal(dso, &bid));
}

static void add_from_kernel(struct archive *archive, struct dso *dso, struct machine *machine)
{
	const char *from = NULL, *name = dso__short_name(dso);
	bool has_entry = add_cached(archive, dso);
	char path[PATH_MAX], to[PATH_MAX];

	if (dso__is_vdso(dso) && dso__long_name(dso)[0] == '/') {
		from = dso__long_name(dso);
	} else if (dso__kernel(dso) && !dso__is_kmod(dso) &&
		   machine__find_archived(machine, ARCHIVED_KALLSYMS, path, sizeof(path))) {
		from = path;
		name = ARCHIVED_KALLSYMS;
	} else if (is_running_kernel(dso, machine) && !symbol_conf.kptr_restrict) {
		from = "/proc/kallsyms";
		name = ARCHIVED_KALLSYMS;
	}

	scnprintf(to, sizeof(to), "%s/%s", archive->dir, name);
	if (from)
		copy_once(archive, from, to, 0600);

	/* kallsyms has the names of modules too. */
	if (!from && !has_entry && dso__has_build_id(dso) && !dso__is_kmod(dso))
		leave_out(name, "is not in the build-id cache");
}

/* A line can start with the build-id, or be any part of what "perf buildid-list" prints. */
static bool is_excluded(struct archive *archive, struct dso *dso)
{
	char id[SBUILD_ID_SIZE], listed[SBUILD_ID_SIZE + PATH_MAX];
	const char *name = dso__long_name(dso);
	struct build_id bid = *dso__bid(dso);
	struct str_node *line;

	/* A recording need not have the build-id of the vDSO, which is then a temporary file. */
	if (!bid.size && dso__is_vdso(dso) && name[0] == '/') {
		filename__read_build_id(name, &bid);
		name = dso__short_name(dso);
	}
	if (!bid.size)
		return false;

	build_id__snprintf(&bid, id, sizeof(id));
	scnprintf(listed, sizeof(listed), "%s %s", id, name);
	strlist__for_each_entry(line, archive->excluded) {
		if (strstarts(line->s, id) || strstr(listed, line->s))
			return true;
	}
	return false;
}

static int read_excluded(struct archive *archive, const char *path)
{
	FILE *in = fopen(path, "re");
	char *line = NULL;
	size_t size = 0;
	int err = 0;

	while (in && !err && getline(&line, &size, in) > 0) {
		if (*strim(line) && strlist__add(archive->excluded, strim(line)) == -ENOMEM)
			err = -ENOMEM;
	}
	if (!in || ferror(in)) {
		err = -errno;
		pr_err("Cannot read %s: %m\n", path);
	}
	free(line);
	if (in)
		fclose(in);
	return err;
}

static int add_dso(struct dso *dso, struct machine *machine, void *archive)
{
	const char *name = dso__long_name(dso);
	struct map *map;

	if (!dso__hit(dso) || is_excluded(archive, dso))
		return 0;

	if (dso__kernel(dso) || name[0] != '/' || dso__is_vdso(dso)) {
		add_from_kernel(archive, dso, machine);
	} else if (is_perf_pid_map_name(name)) {
		add_perf_map(archive, dso);
	} else if (dso__has_build_id(dso) ||
		   (!is_anon_memory(name) && !strstarts(name, "/memfd:"))) {
		/* This finds out where its symbols are. */
		map = map__new2(/*start=*/0, dso);
		if (!map)
			return -ENOMEM;
		map__load(map);
		map__put(map);
		add_program(archive, dso);
	}
	return 0;
}

static int add_session(struct archive *archive, struct perf_session *session)
{
	struct machines *machines = &session->machines;
	char shared[PATH_MAX];
	int err;

	scnprintf(shared, sizeof(shared), "%s/" ARCHIVED_SHARED, archive->top);
	if (mkdir_p(archive->dir, 0755) || mkdir_p(shared, 0755)) {
		fail(archive, archive->top);
		return archive->err;
	}

	err = perf_session__process_events(session);
	/* Decoding a hardware trace would take too long. */
	if (!err && perf_header__has_feat(&session->header, HEADER_AUXTRACE))
		err = perf_session__dsos_hit_all(session);

	err = err ?: machine__for_each_dso(&machines->host, add_dso, archive);
	for (struct rb_node *nd = rb_first_cached(&machines->guests); nd; nd = rb_next(nd))
		err = err ?: machine__for_each_dso(rb_entry(nd, struct machine, rb_node), add_dso,
						   archive);
	return err ?: archive->err;
}

/*
 * List the build-ids whose entries in the cache @data needs, and copy into @top what it
 * needs besides. Warn of whatever cannot be had. The DSOs that the file @exclude lists, if
 * there is one, bring nothing.
 */
int perf_data__collect(struct perf_data *data, const char *top, const char *exclude, FILE *cached)
{
	struct archive archive = { .cached = cached };
	struct perf_session *session;
	char cwd[PATH_MAX] = "";
	struct perf_tool tool;
	int err;

	/* mkdir_p() takes only an absolute path. */
	if (top[0] != '/' && !getcwd(cwd, sizeof(cwd))) {
		fail(&archive, top);
		return archive.err;
	}
	path__join(archive.top, sizeof(archive.top), cwd, top);

	perf_tool__init(&tool, /*ordered_events=*/true);
	tool.ordering_requires_timestamps = true;
	tool.sample	= mark_sample;
	tool.mmap	= perf_event__process_mmap;
	tool.mmap2	= perf_event__process_mmap2;
	tool.comm	= perf_event__process_comm;
	tool.fork	= perf_event__process_fork;
	tool.exit	= perf_event__process_exit;
	tool.attr	= perf_event__process_attr;
	tool.build_id	= perf_event__process_build_id;
	tool.feature	= perf_event__process_feature;

	session = perf_session__new(data, &tool);
	if (IS_ERR(session))
		return PTR_ERR(session);

	/* Inlined frames are in no other file. */
	symbol_conf.inline_name = false;
	dwarf_callchain_users = true;
	err = symbol__init(perf_session__env(session)) ?: zstd_init(&session->zstd_data, 0);

	archive.dir = perf_data__archive_dir(data, archive.top);
	if (!archive.dir) {
		pr_err("A recording has to be in a file to be archived.\n");
		err = -EINVAL;
	}

	archive.excluded = strlist__new(/*list=*/NULL, /*config=*/NULL);
	if (!err && !archive.excluded)
		err = -ENOMEM;
	if (!err && exclude)
		err = read_excluded(&archive, exclude);

	err = err ?: add_session(&archive, session);
	strlist__delete(archive.excluded);
	free(archive.dir);
	zstd_fini(&session->zstd_data);
	perf_session__delete(session);
	return err;
}
