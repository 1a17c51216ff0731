/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_ELF_ZSTD_H
#define __PERF_ELF_ZSTD_H

struct Elf;

#if defined(HAVE_LIBDW_SUPPORT) && defined(HAVE_ZSTD_SUPPORT)
int elf__decompress_zstd(int fd);
struct Elf *elf__reopen_without_zstd(struct Elf *elf);
#else
static inline struct Elf *elf__reopen_without_zstd(struct Elf *elf)
{
	return elf;
}

static inline int elf__decompress_zstd(int fd)
{
	return fd;
}
#endif

#endif /* __PERF_ELF_ZSTD_H */
