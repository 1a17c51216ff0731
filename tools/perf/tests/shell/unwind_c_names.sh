#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: C functions that are named like C++ types

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build -Dspin=f -Dmiddle=Pi main.c work.c -o prog
record ./prog
check "f and Pi" '^(f|float) ' "f;Pi;work;$MAIN"
finish
