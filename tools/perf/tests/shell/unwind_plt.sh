#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: PLT stubs without CFI

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# Sampling would rarely hit the lazy binding path, so stop at every instruction
# of the PLT instead: single-step, and do the work in the SIGTRAP handler.
cat >step.c <<'EOF'
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

#ifdef __i386__
#define REG_RIP REG_EIP
#endif

void callee(void);
void work(int ms);

static unsigned long plt_start, plt_size;

void handler(int sig, siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;

	if ((unsigned long)regs[REG_RIP] - plt_start < plt_size)
		work(8);
}

__attribute__((noinline)) void caller(void)
{
	asm volatile("pushf; orw $0x100, (%" SP "); popf");
	callee();
	asm volatile("pushf; andw $~0x100, (%" SP "); popf");
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO };

	plt_start = strtoul(argv[1], 0, 16);
	plt_size = strtoul(argv[2], 0, 16) - plt_start;
	clock();
	sigaction(SIGTRAP, &action, 0);
	caller();
	return 0;
}
EOF

cat >loop.c <<'EOF'
void callee(void);

__attribute__((noinline)) void caller(void)
{
	callee();
}

int main(void)
{
	for (int i = 0; i < 100000000; i++)
		caller();
	return 0;
}
EOF
echo 'void callee(void) { }' >callee.c

# The first and the last address of the PLT sections.
plt_range() {
	local first="" last start size

	objdump -h prog | awk '$2 ~ /^\.plt/ { print $4, $3 }' | sort | {
		while read -r start size; do
			first=${first:-$start}
			last=$((0x$start + 0x$size))
		done
		printf '%s %x\n' "$first" "$last"
	}
}

try() {
	local sp=$1 first last

	shift
	if ! can_build "$@"; then
		echo "not supported here: $*"
		return
	fi
	build "$@" -fPIC -shared callee.c -o callee.so
	build "$@" -fno-PIE -no-pie -Wl,-z,lazy -DSP="\"$sp\"" step.c work.c ./callee.so -o prog
	read -r first last < <(plt_range)
	dump=8192 record ./prog "$first" "$last"
	styles=libdw check "each instruction, $*" '^spin ' "$WORK;handler;[^;]+;[^;]+;caller;$MAIN"
}

command -v objdump >/dev/null || skip "no objdump"
no_cfi=-Wl,--no-ld-generated-unwind-info

if have libdw; then
	try rsp -fuse-ld=bfd $no_cfi
	try rsp -fuse-ld=bfd $no_cfi -Wl,-z,ibtplt
	try rsp -fuse-ld=lld
	try rsp -fuse-ld=mold
fi

if have libdw && command -v perf-read-vdso32 >/dev/null; then
	try esp -m32 -fuse-ld=bfd $no_cfi
	try esp -m32 -fuse-ld=lld
	try esp -m32 -fuse-ld=mold
fi

build -fPIC -shared callee.c -o callee.so
build -fuse-ld=bfd $no_cfi loop.c ./callee.so -o prog
record ./prog
check "sampled in the stub" '^callee@plt ' "callee@plt;caller;$MAIN"

finish
