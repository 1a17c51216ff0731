// SPDX-License-Identifier: GPL-2.0
package main

// static int spin(int x) { for (volatile int i = 0; i < 300; i++); return x & 1; }
import "C"

func extra(x int) int { return int(C.spin(C.int(x))) }
