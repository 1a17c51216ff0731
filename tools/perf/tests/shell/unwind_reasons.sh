#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the reason why a chain ends

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# Each case runs in a thread of its own name, and all go into one recording.
cat >cases.c <<'EOF'
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define noinline __attribute__((noinline))
#define FUNCTION(name, body) \
	asm(".text; .globl " name "; .type " name ", @function; " name ":" body \
	    "; .size " name ", . - " name)

void work(int ms), bare(void), red_zone(long count), liar(void *address);

/* Neither the start of this nor its end shows how large its frame is. */
FUNCTION("bare", "nop; mov $8, %eax; sub %rax, %rsp; mov %rbp, (%rsp); xor %ebp, %ebp;"
	 "mov $30, %edi; call work; mov (%rsp), %rbp; mov $8, %eax; add %rax, %rsp; ret");
/* Like OpenSSL's SHA-256, this keeps its CFA in the word below SP. */
FUNCTION("red_zone", ".cfi_startproc; lea 8(%rsp), %rax; mov %rax, -8(%rsp);"
	 ".cfi_escape 0x0f, 3, 0x77, 0x78, 0x06; 1: dec %rdi; jnz 1b; ret; .cfi_endproc");
/* So is this, and it claims that its argument is its return address. */
FUNCTION("liar", ".cfi_startproc; mov $8, %eax; sub %rax, %rsp; mov %rdi, (%rsp);"
	 "mov $30, %edi; call work; mov $8, %eax; add %rax, %rsp; ret; .cfi_endproc");
FUNCTION("nops", ".rept 32; nop; .endr; ret");
extern char nops[];

static void complete(void)
{
	work(30);
}

static void full(void)
{
	volatile char pad[32768];

	for (unsigned int i = 0; i < sizeof(pad); i++)
		pad[i] = 0;
	work(30);
}

static void absent(void)
{
	volatile char pad[32768];

	pad[0] = 0;
	madvise((void *)((unsigned long)pad + 4096 & -4096), 4 * 4096, MADV_DONTNEED);
	work(30);
}

static void below(void)
{
	red_zone(200000000);
}

static void handler(int sig)
{
	work(30);
}

static void altstack(void)
{
	static char area[1 << 17];
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };
	stack_t stack = { .ss_sp = area, .ss_size = sizeof(area) };

	memset(area, 0, sizeof(area));
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
}

static void jit(void)
{
	/* push %rbp; xor %ebp, %ebp; call *%rsi; pop %rbp; ret */
	static const char code[] = "\x55\x31\xed\xff\xd6\x5d\xc3";
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
	((void (*)(int, void *))page)(30, work);
}

/* Neither a cause that is not there, nor "no CFI" in code that was never called. */
static void lies(void)
{
	liar((void *)0x1234);
	liar(nops + 16);
}

static const struct test {
	const char *name;
	void (*run)(void);
} tests[] = {
	{ "complete", complete }, { "full", full }, { "absent", absent }, { "below", below },
	{ "altstack", altstack }, { "bare", bare }, { "jit", jit }, { "lies", lies },
};

static void *start(void *arg)
{
	const struct test *test = arg;

	prctl(PR_SET_NAME, test->name);
	test->run();
	return NULL;
}

int main(void)
{
	for (unsigned int i = 0; i < sizeof(tests) / sizeof(*tests); i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, start, (void *)&tests[i]);
		pthread_join(thread, NULL);
	}
	return 0;
}
EOF
build -pthread -fno-stack-clash-protection cases.c work.c -o prog
dump=16384 record ./prog

check_reason "complete" '^spin ' 'complete' --comms complete
check_reason "deep stack" '^spin ' 'dump full' --comms full
check_reason "untouched page" '^spin ' 'absent page' --comms absent
check_reason "red zone" '^red_zone ' 'below SP' --comms below
check_reason "alternate stack" '^spin ' 'another stack' --comms altstack
check_reason "assembly code" '^spin ' 'no CFI, /.*/prog' --comms bare
check_reason "generated code" '^spin ' 'JIT code' --comms jit
check_reason "wrong CFI" '^spin ' 'unknown' --comms lies
check_reason "--max-stack" '^spin ' 'max stack' --comms complete --max-stack 3

# The field is the same with the chain as without, and changes nothing else.
perf script -i perf.data -F ip,sym,unwind 2>/dev/null >with || fail "perf script"
perf script -i perf.data -F ip,sym 2>/dev/null >without
sed 's/ \[unwind: .*\]$//' with | cmp -s - without || fail "the field changes the chains"
perf script -i perf.data -F unwind 2>/dev/null | cmp -s - <(grep 'unwind: ' with) ||
	fail "the reasons depend on the other fields"

build -fno-omit-frame-pointer -fno-asynchronous-unwind-tables main.c work.c -o prog
record ./prog
if have libdw; then
	styles=libdw check_reason "no CFI at all" '^spin ' 'complete'
fi

build -fno-omit-frame-pointer -DLAPS=20000000 main.c work.c -o prog
perf record -q -e cpu-clock:u -c 500000 --no-bpf-event --call-graph dwarf --user-regs=ip,sp \
	-o perf.data ./prog
check_reason "--user-regs" '^spin ' 'register not recorded'

record ./prog
rm -rf prog .debug
check_reason "binary gone" '^\[unknown\] ' 'binary missing or changed, /.*/prog'

# A task that is exiting or in execve() has no user stack.
if event=cpu-clock:k record sh -c 'for i in $(seq 200); do env true; done' 2>/dev/null; then
	reasons default
	grep -q ' no user registers$' chains || fail "no sample without user registers"
	[ "$(grep -c ' unknown$' chains)" -lt "$(($(wc -l <chains) / 100 + 1))" ] ||
		fail "short processes have unknown reasons"
fi

perf record -q -N -B -e cpu-clock:u --no-bpf-event -g -o perf.data true
! perf script -i perf.data -F +unwind 2>messages || fail "the field is accepted without dumps"
grep -q 'call-graph dwarf' messages || fail "no hint for a recording without dumps"

finish
