#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: skid and the kernel in --unwind-stats

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

build -no-pie main.c work.c -o prog
event=cpu-clock:up record ./prog
cp perf.data original
stats "a software event"
shows '^(Skid|Kernel):' 0

forged() {
	cp original perf.data
	forge "$1"
	stats "$1"
}

forged interrupt
shows '^Skid: (100|9[0-9])\.[0-9]+% '
shows '^Kernel: not affected'

forged inexact
shows '^Kernel: undecided'

forged exact
shows '^Skid: 0\.00% '
shows '^Kernel: affected'

rm -rf prog .debug
stats "without the binary"
shows '^Kernel: affected'

finish
