// SPDX-License-Identifier: GPL-2.0
/*
 * Ways to break a call chain. The first argument picks one and the second says
 * for how many laps. A third ends it after so many microseconds of CPU time.
 * Build options cure them; tests/perf/test_remedies.py knows which.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define noipa __attribute__((noipa))
#define PAGE 4096

static long laps;

static noipa void spin(void)
{
	volatile long count = laps;

	while (count)
		count--;
}

static noipa void plain(void)
{
	spin();
}

/* Without CFI, there is no return to tell the size of this frame by. */
/* No way leads out of this, and it does not start as functions usually do. */
static noipa __attribute__((patchable_function_entry(3))) void endless(void)
{
	spin();
	exit(0);
}

static noipa void descend(int depth, int size)
{
	volatile char frame[size];

	for (int i = 0; i < size; i++)
		frame[i] = 0;
	if (depth)
		descend(depth - 1, size);
	else
		spin();
	frame[0] = frame[1];
}

static noipa void large_frames(void)
{
	descend(20, 1000);
}

static noipa void huge_frames(void)
{
	descend(20, 10000);
}

static noipa void many_frames(void)
{
	descend(150, 2);
}

static noipa void untouched_buffer(void)
{
	volatile char buffer[10 * PAGE];

	buffer[0] = 0;
	spin();
	buffer[1] = buffer[0];
}

/* With -mtune=k8, this saves its caller's frame pointer below SP. */
static noipa __attribute__((optimize("omit-frame-pointer"))) void clobber(void)
{
	asm volatile("mov %0, %%rbp; 1: dec %%rbp; jnz 1b" : : "r"(laps)
		     : "rbp", "rbx", "r12", "r13", "cc");
}

static noipa void red_zone(void)
{
	volatile char frame[laps % 8 + 1];

	clobber();
	frame[0] = 0;
	laps += frame[0];
}

static noipa void handler(int number)
{
	spin();
}

static noipa void signal_stack(void)
{
	static char area[32 * PAGE];
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };
	stack_t stack = { .ss_sp = area, .ss_size = sizeof(area) };

	memset(area, 0, sizeof(area));
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	kill(getpid(), SIGUSR1);
}

static noipa void coroutine(void)
{
	static char area[32 * PAGE];
	ucontext_t caller, callee;

	getcontext(&callee);
	callee.uc_stack = (stack_t){ .ss_sp = area, .ss_size = sizeof(area) };
	callee.uc_link = &caller;
	makecontext(&callee, plain, 0);
	swapcontext(&caller, &callee);
}

/* A frame that is based on %rbx, around system calls. */
void rbx_frame(long count);
asm(".text; .type rbx_frame, @function; rbx_frame: .cfi_startproc;"
	"push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16;"
	"mov %rsp, %rbx; .cfi_def_cfa_register %rbx; and $-64, %rsp;"
	"1: mov $110, %eax; syscall; dec %rdi; jnz 1b;"
	"mov %rbx, %rsp; pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc;"
	".size rbx_frame, . - rbx_frame");

static noipa void system_calls(void)
{
	rbx_frame(laps);
}

static void time_is_up(int number)
{
	_exit(0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "plain", plain }, { "large", large_frames }, { "huge", huge_frames },
		{ "many", many_frames }, { "untouched", untouched_buffer },
		{ "red-zone", red_zone }, { "signal", signal_stack }, { "coroutine", coroutine },
		{ "syscalls", system_calls }, { "endless", endless },
	};

	if (argc == 4) {
		signal(SIGPROF, time_is_up);
		setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = atol(argv[3]) },
			  NULL);
	}

	for (size_t i = 0; argc >= 3 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			laps = atol(argv[2]);
			cases[i].run();
			return 0;
		}
	}
	fprintf(stderr, "usage: causes CASE LAPS [MICROSECONDS]\n");
	return 2;
}
