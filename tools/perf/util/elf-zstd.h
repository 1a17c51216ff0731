/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_ELF_ZSTD_H
#define __PERF_ELF_ZSTD_H

#if defined(HAVE_LIBDW_SUPPORT) && defined(HAVE_ZSTD_SUPPORT)
int elf__decompress_zstd(int fd);
#else
static inline int elf__decompress_zstd(int fd)
{
	return fd;
}
#endif

#endif /* __PERF_ELF_ZSTD_H */
