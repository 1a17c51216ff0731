/* SPDX-License-Identifier: GPL-2.0 */
/* link: -static -e leaf_root */
.include "macros.inc"
.cfi_sections .debug_frame

.globl leaf_root
func leaf
	save %rbx
leaf.body:
	hlt
end
callers leaf
