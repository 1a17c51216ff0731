// SPDX-License-Identifier: GPL-2.0
/* Run generated code and describe it in a jitdump file. */
#include <elf.h>
#include <fcntl.h>
#include <linux/types.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define CODE_LOAD 0
#define UNWINDING_INFO 4

/* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret; padding */
#ifdef NO_FRAME_POINTER
/* In place of the mov: not %rbp */
static const char code[16] = "\x55\x48\xf7\xd5\x48\xff\xcf\x75\xfb\x5d\xc3";
#else
static const char code[16] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
#endif

/* perf puts .eh_frame right behind the code, and .eh_frame_hdr behind that. */
static const struct {
	struct {
		__u32 length, id;
		char rest[16];
	} cie;
	struct {
		__s32 length, cie, start, size;
		char rest[16];
	} fde;
	struct {
		char encodings[4];
		__s32 eh_frame, count, start, fde;
	} header;
} cfi = {
	{ 20, 0, "\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01" },
	{ 28, 28, -48, 11, "\0\x41\x0e\x10\x86\x02\x49\x0e\x08" },
	{ "\x01\x1b\x03\x3b", -60, 1, -72, -32 },
};

static FILE *dump;

static void put32(__u32 value)
{
	fwrite(&value, sizeof(value), 1, dump);
}

static void put64(__u64 value)
{
	fwrite(&value, sizeof(value), 1, dump);
}

static void put_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	put64(now.tv_sec * 1000000000ULL + now.tv_nsec);
}

static void describe(void *address)
{
	static const char name[8] = "loop";

	put32(0x4a695444);
	put32(1);
	put32(40);
	put32(EM_X86_64);
	put32(0);
	put32(getpid());
	put_time();
	put64(0);

	put32(UNWINDING_INFO);
	put32(40 + sizeof(cfi) + 4);
	put_time();
	put64(sizeof(cfi));
	put64(sizeof(cfi.header));
	put64(sizeof(cfi));
	fwrite(&cfi, sizeof(cfi), 1, dump);
	put32(0);

	put32(CODE_LOAD);
	put32(56 + sizeof(name) + sizeof(code));
	put_time();
	put32(getpid());
	put32(getpid());
	put64((unsigned long)address);
	put64((unsigned long)address);
	put64(sizeof(code));
	put64(1);
	fwrite(name, sizeof(name), 1, dump);
	fwrite(code, sizeof(code), 1, dump);
}

int main(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32];

	memcpy(page, code, sizeof(code));
	mprotect(page, 4096, PROT_READ | PROT_EXEC);

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	dump = fopen(path, "w+");
	if (!dump)
		return 1;
	/* This is how perf learns of the file. */
	mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
	describe(page);
	fclose(dump);

#ifdef SECRETIVE
	prctl(PR_SET_DUMPABLE, 0);
#endif
	((void (*)(long))page)(500000000);
	return 0;
}
