// SPDX-License-Identifier: GPL-2.0
/* Recognize a runtime by a string that only its file has, whatever that file is called. */
#include <string.h>

#include <linux/kernel.h>

#include "unwind/table/file.h"

static void find_runtimes(struct unwind_file *file)
{
	/* Each dot stands for the end of the string, so that perf is not taken for all of them. */
	static const struct {
		char			text[32];
		enum unwind_runtime	runtime;
	} signs[] = {
		{ "CompileThresholdScaling.",		UNWIND_RUNTIME_HOTSPOT },
		{ "InterpreterEntryTrampoline.",	UNWIND_RUNTIME_V8 },
		{ "PYTHONPERFSUPPORT.",			UNWIND_RUNTIME_PYTHON },
		{ "RUBY_YJIT_ENABLE.",			UNWIND_RUNTIME_RUBY },
		{ "jit_profiling_support.",		UNWIND_RUNTIME_POSTGRES },
		{ "GHCRTS.",				UNWIND_RUNTIME_HASKELL },
	};
	const u8 *data = unwind_file__at_offset(file, file->strings.offset, file->strings.size);

	file->runtimes = file->go ? UNWIND_RUNTIME_GO : 0;
	for (size_t i = 0; data && i < ARRAY_SIZE(signs); i++) {
		size_t size = strlen(signs[i].text);
		char text[sizeof(signs[i].text)];

		memcpy(text, signs[i].text, size);
		text[size - 1] = '\0';
		if (memmem(data, file->strings.size, text, size))
			file->runtimes |= signs[i].runtime;
	}
}

/* Return a mask of enum unwind_runtime. */
unsigned int unwind_file__runtimes(struct unwind_file *file)
{
	unwind_file__once(file, &file->has_runtimes, find_runtimes);
	return file->runtimes;
}
