// SPDX-License-Identifier: GPL-2.0
package main

func extra(x int) int { return 0 }
