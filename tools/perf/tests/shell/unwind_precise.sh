#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: registers and stack from different instants

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

# The notes of the samples would tell perf where they really were.
printf '[unwind]\nrepair = false\n' >config
export PERF_CONFIG=$PWD/config

# At the entry of middle(), the top of the stack would be a return address. In
# spin() it is a counter.
build -no-pie -mno-red-zone -fomit-frame-pointer -DPAD=2 -DLAPS=20000000 main.c work.c -o prog
record ./prog
mv perf.data original

for mode in record inexact; do
	cp original perf.data
	forge "$mode"
	check_reason "$mode IP in the registers" '^middle ' 'stale registers'
done

cp original perf.data
forge interrupt
check_reason "registers of the interrupt" '^middle ' 'complete'

# Such a kernel is not to blame for everything.
cp original perf.data
forge exact
check_reason "registers that do match" '^spin ' 'complete'
dump=16 record ./prog
forge exact
check_reason "a small dump" '^spin ' 'dump full'

# Nor is any other, or an event that is only precise in name.
cat >liar.c <<'EOF'
asm(".text; .globl main; main: .cfi_startproc; mov $8, %eax; sub %rax, %rsp;"
    "movq $0x1234, (%rsp); mov $60, %edi; call work; mov $8, %eax; add %rax, %rsp;"
    "xor %eax, %eax; ret; .cfi_endproc");
EOF
build -no-pie liar.c work.c -o prog
event=cpu-clock:up record ./prog
check_reason "a software event" '^spin ' 'unknown'
forge interrupt
check_reason "wrong CFI" '^middle ' 'unknown'

finish
