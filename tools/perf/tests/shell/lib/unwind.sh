#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Helpers for the DWARF unwinding tests. A test builds a program whose call
# chains are known, records it and compares what perf makes of each sample.
# Sourcing this file moves to a scratch directory.

set -e -o pipefail

skip() {
	echo "Skip: $*"
	exit 2
}

fail() {
	echo "FAIL: $*"
	failures=$((failures + 1))
}

finish() {
	[ "$failures" -eq 0 ] || exit 1
	[ "$checks" -gt 0 ] || skip "nothing could be checked"
	exit 0
}

have() {
	[[ " $unwinders " == *" $1 "* ]]
}

need_x86_64() {
	[ "$(uname -m)" = x86_64 ] || skip "needs x86-64"
}

build() {
	cc -O2 -fasynchronous-unwind-tables -fno-optimize-sibling-calls \
		-Wl,--build-id "$@"
}

# deep_program: build "prog", which works below a frame that no dump of 4096 bytes
# gets past. Its two arguments are the milliseconds to spend there and above it.
deep_program() {
	cat >deep.c <<'EOF'
#include <stdlib.h>

void work(int ms);

__attribute__((noinline)) void big_frame(int ms)
{
	volatile char pad[16384];

	for (unsigned int i = 0; i < sizeof(pad); i++)
		pad[i] = 0;
	work(ms);
}

int main(int argc, char **argv)
{
	big_frame(atoi(argv[1]));
	work(atoi(argv[2]));
	return 0;
}
EOF
	build -fomit-frame-pointer deep.c work.c -o prog
}

# siblings_program: build "prog", whose main() calls 240 functions again and again.
# Half of them are inlined, and the others' names are not in the order of their code.
siblings_program() {
	local calls='' i

	{
		echo '#include <time.h>'
		echo 'void spin(void);'
		for ((i = 0; i < 240; i++)); do
			if ((i % 2)); then
				echo -n 'static inline __attribute__((always_inline)) '
			else
				echo -n '__attribute__((noinline, no_icf)) '
			fi
			echo "void f$((i * 37 % 240))(void) { spin(); }"
			calls="$calls f$((i * 37 % 240))();"
		done
		echo "int main(void) { while (clock() < CLOCKS_PER_SEC) { $calls } }"
	} >siblings.c
	build -g siblings.c work.c -o prog
}

# Does the toolchain make a program that runs, given these options?
can_build() {
	echo 'int main(void) { return 0; }' |
		build "$@" -x c - -o probe 2>/dev/null && ./probe
}

# record COMMAND...: $event and $dump override the event and the dump size.
record() {
	perf record -q -e "${event:-cpu-clock:u}" -c 500000 -m 8M --no-bpf-event \
		--call-graph "dwarf,${dump:-4096}" -o perf.data -- "$@" >/dev/null
}

# attach PID COMMAND...: record that process while the command runs, and then end it.
attach() {
	perf record -q -e cpu-clock:u -c 500000 -m 8M --no-bpf-event --call-graph dwarf,4096 \
		-o perf.data -p "$1" -- "${@:2}"
	kill "$1"
}

# chains STYLE [OPTION...]: write a line "SAMPLED leaf;caller;...;root" to the
# file "chains" for each sample, with the user frames only. SAMPLED does not
# come from the unwinder, so a sample that lost its chain still counts.
chains() {
	local style=$1

	shift
	[ "$style" = default ] || set -- --unwind-style="$style" "$@"
	perf script -i perf.data -G -F ip,sym 2>/dev/null | awk '{ print $2 }' >sampled
	if ! perf script -i perf.data --no-inline -F tid,ip,sym "$@" >frames 2>messages; then
		cat messages
		fail "perf script $*"
	fi
	awk '
		/^\t/ {
			if (length($1) < 16 || $1 !~ /^ffff/)
				chain = chain (chain == "" ? "" : ";") $2
			next
		}
		NF { if (n++) print chain; chain = "" }
		END { if (n) print chain }
	' frames | paste -d ' ' sampled - >chains
}

# expect NAME SELECT CHAIN: at least 99.5% of the lines that match SELECT have
# exactly the chain CHAIN. Both are extended regular expressions.
expect() {
	local total good

	checks=$((checks + 1))
	grep -E "$2" chains >selected || true
	total=$(wc -l <selected)
	good=$(grep -cE " ($3)\$" selected || true)
	if [ "$total" -ge 20 ] && [ $((good * 1000)) -ge $((total * 995)) ]; then
		echo "ok: $1: $good of $total"
	else
		fail "$1: $good of $total samples have the chain $3"
		sort selected | uniq -c | sort -rn | sed -n 1,5p
	fi
}

# check NAME SELECT CHAIN: expect that of each of $styles.
check() {
	local style

	for style in $styles; do
		chains "$style"
		expect "$1 ($style)" "$2" "$3"
	done
}

# reasons STYLE [OPTION...]: like chains(), but the lines are "SAMPLED reason".
reasons() {
	local style=$1

	shift
	[ "$style" = default ] || set -- --unwind-style="$style" "$@"
	perf script -i perf.data -G -F ip,sym,unwind "$@" 2>messages |
		sed 's/ \[chain: [^]]*\]//' |
		sed -E 's/^ *\[unwind: ([^]]*\]?)\] +[0-9a-f]+ (.*)/\2 \1/' >chains ||
		fail "perf script -F unwind $*"
}

# check_reason NAME SELECT REASON [OPTION...]: expect that of each of $styles.
check_reason() {
	local style

	for style in $styles; do
		reasons "$style" "${@:4}"
		expect "$1 ($style)" "$2" "$3"
	done
}

# stats NAME [OPTION...]: write the output of --unwind-stats to the file "stats".
stats() {
	stats_name=$1
	perf report -i perf.data --unwind-stats "${@:2}" >stats 2>messages ||
		fail "$1: perf report --unwind-stats"
}

# shows PATTERN [COUNT]: that many lines of it, or one, match the pattern.
shows() {
	checks=$((checks + 1))
	if [ "$(grep -cE -e "$1" stats)" -ne "${2:-1}" ]; then
		fail "$stats_name: not ${2:-1} lines with '$1'"
		cat stats messages
	fi
}

# forge MODE: edit the x86-64 samples in perf.data, which has one event, to
# look like those of a PMU. The ones in spin() are given this IP instead:
#   record     the entry of middle(), as in the registers, which say "exact"
#   inexact    the same, but only the event says that it is precise
#   interrupt  the entry of middle(), but the registers stay as they are
#   exact      their own, and the registers say "exact"
# The program must be built with -no-pie.
forge() {
	[ -x forge ] || cc -x c - -o forge <<'EOF'
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { IP = 8, FLAGS = 9 };

int main(int argc, char **argv)
{
	int fd = open("perf.data", O_RDWR), mode = argv[1][0], inexact = argv[1][2] == 'e';
	char *file = mmap(0, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	__u64 spin = strtoul(argv[2], 0, 16), size = strtoul(argv[3], 0, 16);
	__u64 middle = strtoul(argv[4], 0, 16), *header = (__u64 *)file;
	struct perf_event_attr *attr = (void *)(file + header[3]);
	struct perf_event_header *event;

	attr->type = PERF_TYPE_HARDWARE;
	attr->precise_ip = inexact ? 1 : 2;
	for (__u64 at = 0; at < header[6]; at += event->size) {
		__u64 *ip, *regs, *end;

		event = (void *)(file + header[5] + at);
		if (event->type != PERF_RECORD_SAMPLE)
			continue;
		ip = (__u64 *)(event + 1) + !!(attr->sample_type & PERF_SAMPLE_IDENTIFIER);
		end = (__u64 *)((char *)event + event->size);
		for (regs = ip + 1; regs + FLAGS < end && regs[IP] != *ip; regs++)
			;
		if (!inexact)
			event->misc |= PERF_RECORD_MISC_EXACT_IP;
		if (mode == 'r' || mode == 'e')
			regs[FLAGS] |= 8;
		if (mode != 'e' && *ip - spin < size) {
			*ip = middle;
			if (mode == 'r' || inexact)
				regs[IP] = middle;
		}
	}
	return 0;
}
EOF
	# shellcheck disable=SC2046
	./forge "$1" $(nm -S prog | awk '$4 == "spin" { print $1, $2 }') \
		"$(nm prog | awk '$3 == "middle" { print $1 }')"
}

failures=0
checks=0
unwinders=
perf check feature -q libdw-dwarf-unwind && unwinders=libdw
perf check feature -q libunwind && unwinders="$unwinders libunwind"
[ -n "$unwinders" ] || skip "perf has no DWARF unwinder"
command -v cc >/dev/null || skip "no C compiler"
styles="$unwinders default"

scratch=$(mktemp -d /tmp/perf-test-unwind.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
cd "$scratch"
export HOME=$scratch PERF_CONFIG=/dev/null DEBUGINFOD_URLS=

perf record -q -N -B -e cpu-clock:u --no-bpf-event --call-graph dwarf -o perf.data true ||
	skip "cannot record user stacks"

# The C library has one to three frames between _start() and main().
export MAIN='main;[^;]+;([^;]+;)?([^;]+;)?_start'
# The start of a row of --unwind-stats with at least 95% of the stacks.
export MOST='^ +(100|9[5-9])\.[0-9]+% +[0-9]+  '
export WORK='spin;middle;work'

# work(ms) uses that much CPU time in spin(), however fast the machine is.
# PAD changes the frames, so that the CFI of one build is wrong for another.
# Many LAPS keep the samples out of middle() and the first and last instructions
# of spin(), for a test whose answer is different there.
cat >work.c <<'EOF'
#include <time.h>

#ifndef PAD
#define PAD 8
#endif
#ifndef LAPS
#define LAPS 100000
#endif

__attribute__((noinline)) void spin(void)
{
	volatile unsigned int pad[PAD];

	for (pad[0] = 0; pad[0] < LAPS; pad[0]++)
		;
}

__attribute__((noinline)) void middle(void)
{
	volatile unsigned int pad[PAD];

	for (pad[0] = 0; pad[0] < 4; pad[0]++)
		spin();
}

__attribute__((noinline)) void work(int ms)
{
	clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		middle();
}
EOF

# inlined() is folded into main(), and afterwards() follows the call of work().
cat >inlined.c <<'EOF'
void work(int ms);

volatile int seen;

static inline __attribute__((always_inline)) void inlined(void)
{
	work(60);
}

static inline __attribute__((always_inline)) void afterwards(void)
{
	seen++;
}

int main(void)
{
	inlined();
	afterwards();
	return 0;
}
EOF

cat >main.c <<'EOF'
void work(int ms);

int main(void)
{
	work(60);
	return 0;
}
EOF
