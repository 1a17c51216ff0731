/* SPDX-License-Identifier: GPL-2.0 */
/* The loops that sampler.c runs on a shadow stack, if it is built with -DSHADOW_LOOPS. */
#ifndef SHADOW_LOOPS_H
#define SHADOW_LOOPS_H

#include <pthread.h>

#include "loops.h"

#define SHSTK_ENABLE		0x5001
#define SHSTK_DISABLE		0x5002
#define MAP_SHADOW_STACK	453
#define DEPTH			40
/* The model's log takes stacks for one if they are closer than a megabyte. */
#define STACK_SIZE		(4 << 20)

/* No function may return once its shadow stack has changed, so this is no function. */
#define INLINE_SYSCALL(number, first, second) ({			\
	long ax = number;						\
									\
	asm volatile("syscall" : "+a" (ax) : "D" (first), "S" (second)	\
		     : "rcx", "r11", "memory");				\
	ax;								\
})

/* In shadow_throw.cc. */
void throw_and_catch(long lap);

/* Call a function from a few frames further in. */
static NOIPA void nested(long depth, void (*function)(long), long argument)
{
	if (depth)
		nested(depth - 1, function, argument);
	else
		function(argument);
}

static NOIPA void spin(long laps)
{
	compute(laps, -1);
}

static void nested_calls(long laps, int event)
{
	while (laps--) {
		nested(laps % 5, spin, 10);
		fast_calls(1, event);
		faults(1, event);
	}
}

static NOIPA void send_signal(long number)
{
	syscall(SYS_tkill, gettid(), number);
}

static void handle_signal(int number)
{
	if (number == SIGUSR1)
		nested(1, send_signal, SIGUSR2);
	nested(2, spin, 30);
}

/* The second handler interrupts the first, and has another stack. */
static void signals(long laps, int event)
{
	struct sigaction action = { .sa_handler = handle_signal };
	char *below = (char *)__builtin_frame_address(0) - (512 << 10);
	stack_t other = { .ss_sp = below, .ss_size = 64 << 10 };

	sigaltstack(&other, NULL);
	sigaction(SIGUSR1, &action, NULL);
	action.sa_flags = SA_ONSTACK;
	sigaction(SIGUSR2, &action, NULL);
	while (laps--)
		nested(laps % 3, send_signal, SIGUSR1);
}

/* The compiler's longjmp() pops the shadow stack whatever the C library is built for. */
static NOIPA void leave_by_longjmp(long buffer)
{
	__builtin_longjmp((void **)buffer, 1);
}

static NOIPA void jump_back(long lap)
{
	void *buffer[5];

	if (!__builtin_setjmp(buffer))
		nested(lap % 4, leave_by_longjmp, (long)buffer);
	spin(3);
}

static void longjmps(long laps, int event)
{
	while (laps--)
		nested(1, jump_back, laps);
}

static void exceptions(long laps, int event)
{
	while (laps--)
		nested(1, throw_and_catch, laps);
}

static NOIPA void yield(long lap)
{
	yields(1, -1);
}

static void *take_turn(void *laps)
{
	for (long lap = 0; lap < (long)laps; lap++)
		nested(3, yield, lap);
	return NULL;
}

static void threads(long laps, int event)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, take_turn, (void *)laps))
		abort();
	take_turn((void *)laps);
	pthread_join(thread, NULL);
}

/* The child of vfork() shares both stacks, and must not return. */
static NOIPA void make_child(long number)
{
	long child = INLINE_SYSCALL(number, 0, 0);
	int status;

	if (!child) {
		nested(2, spin, 300);
		nested(1, yield, 0);
		INLINE_SYSCALL(number == SYS_fork ? SYS_exit_group : SYS_exit, 0, 0);
	}
	if (waitpid(child, &status, 0) < 0 || status)
		abort();
}

static void forks(long laps, int event)
{
	while (laps--)
		nested(laps % 3, make_child, SYS_fork);
}

static void vforks(long laps, int event)
{
	while (laps--)
		nested(laps % 3, make_child, SYS_vfork);
}

static struct context { char *sp, *token; } contexts[2];

/* Go on in @to, by returning there or, the first time, by calling @start. */
void switch_context(struct context *from, struct context *to, void (*start)(void));
asm(".type switch_context, @function; switch_context:\n"
	"push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
	"rdsspq %rax; sub $8, %rax; mov %rsp, (%rdi); mov %rax, 8(%rdi)\n"
	"mov 8(%rsi), %rax; rstorssp (%rax); saveprevssp; mov (%rsi), %rsp\n"
	"test %rdx, %rdx; jz 1f; call *%rdx\n"
	"1: pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
	".size switch_context, . - switch_context");

static NOIPA void leave_context(long own)
{
	switch_context(&contexts[own], &contexts[!own], NULL);
}

static void coroutine(void)
{
	for (long lap = 0; ; lap++) {
		nested(lap % 3, spin, 5);
		nested(1, yield, 0);
		nested(2, leave_context, 1);
	}
}

/* The page above the new shadow stack is full of what could be return addresses. */
static void switches_context(long laps, int event)
{
	long *area = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	for (int i = 512; i < 1024; i++)
		area[i] = (long)coroutine;
	munmap(area, 4096);
	if (syscall(MAP_SHADOW_STACK, area, 4096, 1) != (long)area)
		abort();

	contexts[1] = (struct context){ (char *)area + STACK_SIZE / 2, (char *)&area[511] };
	switch_context(&contexts[0], &contexts[1], coroutine);
	while (laps--)
		nested(laps % 2, leave_context, 0);
}

static NOIPA void measure_gaps(long laps)
{
	gaps(laps, -1);
}

/* With this function, nested() and measure_gaps(), and the IP, there are DEPTH frames. */
static void deep_gaps(long laps, int event)
{
	nested(DEPTH - 4, measure_gaps, laps);
}

static void (*chosen)(long laps, int event);

/* A loop reports where this returns to, unless it measures. That call is not on the new stack. */
static void on_shadow_stack(long laps, int event)
{
	measured = (long)__builtin_return_address(0);
	if (INLINE_SYSCALL(SYS_arch_prctl, SHSTK_ENABLE, 1))
		abort();
	chosen(laps, event);
	INLINE_SYSCALL(SYS_arch_prctl, SHSTK_DISABLE, 1);
}

/* Any other loop runs without a shadow stack. */
static loop_fn *find_shadow_loop(const char *name)
{
	static const struct { const char *name; loop_fn *run; } loops[] = {
		{ "calls", nested_calls }, { "signals", signals }, { "longjmps", longjmps },
		{ "exceptions", exceptions }, { "threads", threads }, { "forks", forks },
		{ "vforks", vforks }, { "contexts", switches_context }, { "deep_gaps", deep_gaps },
	};

	for (int i = 0; i < sizeof(loops) / sizeof(*loops); i++) {
		if (!strcmp(loops[i].name, name)) {
			chosen = loops[i].run;
			return on_shadow_stack;
		}
	}
	return find_loop(name);
}

#define find_loop find_shadow_loop

#endif /* SHADOW_LOOPS_H */
