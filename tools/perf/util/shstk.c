// SPDX-License-Identifier: GPL-2.0
/* Get a workload ready for --call-graph shstk, or say what stands in the way. */
#include "shstk.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <api/fs/fs.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <subcmd/run-command.h>

#include "callchain.h"
#include "debug.h"
#include "evlist.h"
#include "evsel.h"
#include "evsel_config.h"
#include "target.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define INSTEAD		"Use --unwind or --call-graph dwarf instead.\n"
#define FALLS_BACK	"Its call chains will be from frame pointers. " INSTEAD

/* Older headers lack these. */
#define PROPERTIES	0x6474e553	/* PT_GNU_PROPERTY */
#define X86_FEATURES	0xc0000002	/* GNU_PROPERTY_X86_FEATURE_1_AND */
#define FEATURE_SHSTK	2

/* As many scripts as the kernel lets run each other. */
#define MAX_SCRIPTS	4

static bool cpu_has_shstk(void)
{
#ifdef __x86_64__
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ecx & (1 << 7);
#else
	return false;
#endif
}

/* Ask sysfs, and never try the bit: to another kernel, it may mean something else. */
static const char *machine_obstacle(void)
{
	int can = 0;
	bool knows = !sysfs__read_int("bus/event_source/devices/software/shstk_callchain", &can);

	if (can)
		return NULL;
	if (!cpu_has_shstk())
		return "this CPU has no shadow stacks, or the hypervisor hides them";
	if (!knows)
		return "this kernel cannot take call chains from a shadow stack";
	return "this kernel lacks CONFIG_X86_USER_SHADOW_STACK, or was booted with nousershstk";
}

/* Can the kernel give call chains from a shadow stack? If not, say why, once. */
bool shstk__is_available(void)
{
	static bool has_told;
	const char *obstacle = machine_obstacle();

	if (obstacle && !has_told)
		pr_err("--call-graph shstk: %s.\n" INSTEAD, obstacle);
	has_told |= !!obstacle;
	return !obstacle;
}

static bool file_contains(const char *path, const char *text)
{
	FILE *file = fopen(path, "re");
	char *string = NULL;
	bool found = false;
	size_t size = 0;

	if (!file)
		return false;
	while (!found && getdelim(&string, &size, '\0', file) > 0)
		found = strstr(string, text);
	free(string);
	fclose(file);
	return found;
}

struct program {
	bool is_known;		/* it is an ELF file or a script */
	bool is_script;
	bool is_marked;		/* as made for shadow stacks */
	char interpreter[PATH_MAX];
};

static bool has_mark(int fd, const Elf64_Phdr *segment)
{
	u32 words[64];
	ssize_t size = pread(fd, words, min_t(u64, sizeof(words), segment->p_filesz),
			     segment->p_offset);

	/* The note's header and name are four words. A property is its type, size and data. */
	for (s64 i = 4; i + 2 < size / 4; i += 2 + (words[i + 1] + 7LL) / 8 * 2) {
		if (words[i] == X86_FEATURES)
			return words[i + 2] & FEATURE_SHSTK;
	}
	return false;
}

static void read_segments(int fd, const Elf64_Ehdr *header, struct program *program)
{
	Elf64_Phdr segment;

	for (int i = 0; i < header->e_phnum; i++) {
		if (pread(fd, &segment, sizeof(segment), header->e_phoff + i * sizeof(segment)) !=
		    (ssize_t)sizeof(segment))
			return;
		if (segment.p_type == PROPERTIES)
			program->is_marked = has_mark(fd, &segment);
		if (segment.p_type == PT_INTERP &&
		    pread(fd, program->interpreter, PATH_MAX - 1, segment.p_offset) < 0)
			return;
	}
}

static void read_program(const char *path, struct program *program)
{
	union { Elf64_Ehdr elf; char text[256]; } start = {};
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	memset(program, 0, sizeof(*program));
	if (fd < 0)
		return;

	if (read(fd, &start, sizeof(start) - 1) > 0) {
		program->is_script = sscanf(start.text, "#! %255s", program->interpreter) == 1;
		program->is_known = program->is_script || !memcmp(start.text, ELFMAG, SELFMAG);
	}
	/* Linux gives a 32-bit task no shadow stack, whatever its mark. */
	if (program->is_known && !program->is_script && start.elf.e_ident[EI_CLASS] == ELFCLASS64)
		read_segments(fd, &start.elf, program);
	close(fd);
}

/* Find what execvp() will run, and read it or, for a script, its interpreter. */
static void find_program(const char *name, char *path, struct program *program)
{
	const char *folders = strchr(name, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin";

	do {
		int length = strcspn(folders, ":");

		snprintf(path, PATH_MAX, "%.*s%s%s", length, folders, length ? "/" : "", name);
		folders += length;
	} while (access(path, X_OK) && *folders++);

	read_program(path, program);
	for (int i = 0; program->is_script && i < MAX_SCRIPTS; i++) {
		strlcpy(path, program->interpreter, PATH_MAX);
		read_program(path, program);
	}
}

static bool check_library(const char *workload, const char *path)
{
	bool is_libc = !strcmp(strrchr(path, '/'), "/libc.so.6");
	struct program library;

	read_program(path, &library);
	if (is_libc && !file_contains(path, "GLIBC_2.39"))
		pr_warning("%s gets no shadow stack: its C library, %s, is older than glibc 2.39.\n",
			   workload, path);
	else if (is_libc && !library.is_marked)
		pr_warning("%s gets no shadow stack: its C library, %s, was built without --enable-cet.\n",
			   workload, path);
	else if (!library.is_marked)
		pr_warning("%s gets no shadow stack: %s was built without -fcf-protection.\n",
			   workload, path);
	else
		return true;
	return false;
}

/* Have the loader list the libraries, as ldd does. Return whether all of them are ready. */
static bool check_libraries(const char *workload, const char *path, const char *loader)
{
	char *file = realpath(path, NULL), *line = NULL;
	struct child_process child = {
		.argv = (const char *[]){ loader, "--list", file, NULL },
		.out = -1, .no_stdin = 1, .no_stderr = 1,
	};
	bool ready = true;
	size_t size = 0;
	FILE *list;

	if (!file || start_command(&child)) {
		free(file);
		return true;
	}

	list = fdopen(child.out, "r");
	while (list && getline(&line, &size, list) > 0) {
		char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
		char *name = arrow ? arrow + 4 : line + strspn(line, "\t");

		if (!end || end <= name)
			continue;
		end[-1] = '\0';
		/* The vDSO has no path, and the loader comes with the C library. */
		if (strchr(name, '/') && !strstarts(strrchr(name, '/'), "/ld-linux"))
			ready &= check_library(workload, name);
	}
	if (list)
		fclose(list);
	else
		close(child.out);
	finish_command(&child);
	free(line);
	free(file);
	return ready;
}

/* Only warn: the programs that the workload starts may be ready. */
static void check_workload(const char *workload)
{
	struct program program;
	char path[PATH_MAX];
	bool ready = true;

	find_program(workload, path, &program);
	if (!program.is_known || program.is_script)
		return;

	if (strstr(program.interpreter, "/ld-linux")) {
		ready = check_libraries(workload, path, program.interpreter);
	} else if (*program.interpreter) {
		pr_warning("%s gets no shadow stack: its C library is not glibc.\n", workload);
		ready = false;
	}
	if (!program.is_marked)
		pr_warning("%s gets no shadow stack: %s is no 64-bit program that is marked for one.\n"
			   "That takes -fcf-protection for each of its objects, and a C library with --enable-cet.\n",
			   workload, path);
	if (!ready || !program.is_marked)
		pr_warning(FALLS_BACK);
}

/* @ids is a list like that of --pid. */
static void check_running(const char *ids)
{
	char path[64], *end;

	for (; ids && *ids; ids = end + !!*end) {
		long id = strtol(ids, &end, 10);

		snprintf(path, sizeof(path), "/proc/%ld/status", id);
		if (!access(path, R_OK) && !file_contains(path, "x86_Thread_features:\tshstk"))
			pr_warning("Task %ld has no shadow stack, which it can only get as it starts.\n"
				   FALLS_BACK, id);
	}
}

/*
 * With hwcaps=SHSTK, glibc turns the shadow stack on if the program and all of its libraries are
 * marked. "permissive" has dlopen() turn it off again for one that is not, instead of failing.
 * "on" would kill programs that are not made for it. Of two settings, glibc obeys the later one,
 * so the user's go last.
 */
static int ask_glibc(void)
{
	static const char hwcaps[] = "glibc.cpu.hwcaps=";
	const char *old = getenv("GLIBC_TUNABLES") ?: "", *theirs = strstr(old, hwcaps);
	int before = theirs ? (int)(theirs - old + strlen(hwcaps)) : 0, ret;
	char *new;

	/* That does nothing by itself, but would with ours. */
	if (strstr(old, "glibc.cpu.x86_shstk=on")) {
		pr_warning("GLIBC_TUNABLES has x86_shstk=on, so perf leaves it as it is.\n");
		return 0;
	}

	if (asprintf(&new, "glibc.cpu.x86_shstk=permissive:%.*s%s%s%s", before, old,
		     theirs ? "SHSTK," : "glibc.cpu.hwcaps=SHSTK", theirs || !*old ? "" : ":",
		     old + before) < 0)
		return -ENOMEM;

	ret = setenv("GLIBC_TUNABLES", new, /*overwrite=*/1) ? -errno : 0;
	free(new);
	return ret;
}

static bool is_wanted(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		struct evsel_config_term *term = evsel__get_config_term(evsel, CALLGRAPH);

		if (term && strstarts(term->val.str, "shstk"))
			return true;
	}
	return callchain_param.enabled && callchain_param.shstk;
}

/* Call this before @workload, which may be NULL, is forked. Return 0 if recording can go on. */
int shstk__prepare(struct evlist *evlist, const struct target *target, const char *workload)
{
	if (!is_wanted(evlist))
		return 0;
	if (!shstk__is_available())
		return -EOPNOTSUPP;

	check_running(target->pid);
	check_running(target->tid);
	if (!workload)
		return 0;

	/* With other tasks as the target, it only says how long to record. */
	if (!target__has_task(target))
		check_workload(workload);
	return ask_glibc();
}
