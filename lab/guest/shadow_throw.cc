// SPDX-License-Identifier: GPL-2.0
/* The C++ part of shadow_loops.h. */
static volatile long cleaned;

struct cleanup {
	~cleanup(void)
	{
		cleaned = cleaned + 1;
	}
};

static __attribute__((noipa)) void thrower(long depth)
{
	cleanup guard;

	if (depth)
		thrower(depth - 1);
	else
		throw depth;
}

extern "C" void throw_and_catch(long lap)
{
	try {
		thrower(lap % 3);
	} catch (long) {
		cleaned = 0;
	}
}

/* The first exception sorts the unwind tables, which would fill the ring buffer. */
static __attribute__((constructor)) void throw_first(void)
{
	throw_and_catch(0);
}
