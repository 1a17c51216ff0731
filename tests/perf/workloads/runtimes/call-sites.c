// SPDX-License-Identifier: GPL-2.0
/*
 * A JVMTI agent that writes what the JVM knows of its generated code to the file that its option
 * names. oracle/hotspot.py reads these lines:
 *
 *   stub START SIZE NAME
 *   code START SIZE METHOD [RETURN-ADDRESS:METHOD:BYTECODE-INDEX]...
 *   method METHOD CLASS NAME BYTECODES
 *   class CLASS CONSTANT-POOL
 */
#include <jvmti.h>
#include <jvmticmlr.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *methods, *classes;
static jvmtiEnv *jvmti;
static FILE *out;

static int by_address(const void *a, const void *b)
{
	return (a > b) - (a < b);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void end_with_bytes(const unsigned char *bytes, jint size)
{
	for (jint i = 0; i < size; i++) {
		putc_unlocked("0123456789abcdef"[bytes[i] >> 4], out);
		putc_unlocked("0123456789abcdef"[bytes[i] & 15], out);
	}
	putc_unlocked('\n', out);
}

static void JNICALL on_stub(jvmtiEnv *env, const char *name, const void *start, jint size)
{
	pthread_mutex_lock(&lock);
	fprintf(out, "stub %p %d %s\n", start, size, name);
	pthread_mutex_unlock(&lock);
}

static void JNICALL on_code(jvmtiEnv *env, jmethodID method, jint size, const void *start,
			    jint nr_locations, const jvmtiAddrLocationMap *locations,
			    const void *info)
{
	const jvmtiCompiledMethodLoadInlineRecord *record = info;

	pthread_mutex_lock(&lock);
	fprintf(out, "code %p %d %p", start, size, method);
	tsearch(method, &methods, by_address);
	for (jint i = 0; record && i < record->numpcs; i++) {
		/* The first is the innermost of the methods that are inlined here. */
		const PCStackInfo *site = &record->pcinfo[i];

		fprintf(out, " %p:%p:%d", site->pc, site->methods[0], site->bcis[0]);
		tsearch(site->methods[0], &methods, by_address);
	}
	fputc('\n', out);
	pthread_mutex_unlock(&lock);
}

static void describe(const void *node, VISIT visit, int depth)
{
	jmethodID method = *(const jmethodID *)node;
	char *name, *class_name;
	unsigned char *bytes;
	jint size, count;
	jclass class;

	if ((visit != postorder && visit != leaf) ||
	    (*jvmti)->GetMethodDeclaringClass(jvmti, method, &class) ||
	    (*jvmti)->GetClassSignature(jvmti, class, &class_name, NULL) ||
	    (*jvmti)->GetMethodName(jvmti, method, &name, NULL, NULL))
		return;
	if ((*jvmti)->GetBytecodes(jvmti, method, &size, &bytes))
		size = 0;
	fprintf(out, "method %p %s %s ", method, class_name, name);
	end_with_bytes(bytes, size);
	if (*(char **)tsearch(class_name, &classes, by_name) == class_name &&
	    !(*jvmti)->GetConstantPool(jvmti, class, &count, &size, &bytes)) {
		fprintf(out, "class %s ", class_name);
		end_with_bytes(bytes, size);
	}
}

static void JNICALL on_death(jvmtiEnv *env, JNIEnv *jni)
{
	pthread_mutex_lock(&lock);
	twalk(methods, describe);
	fflush(out);
	pthread_mutex_unlock(&lock);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *path, void *reserved)
{
	static const jvmtiEvent events[] = {
		JVMTI_EVENT_COMPILED_METHOD_LOAD, JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
		JVMTI_EVENT_VM_DEATH,
	};
	jvmtiEventCallbacks callbacks = {
		.CompiledMethodLoad = on_code, .DynamicCodeGenerated = on_stub, .VMDeath = on_death,
	};
	jvmtiCapabilities wanted = {
		.can_generate_compiled_method_load_events = 1,
		.can_get_bytecodes = 1,
		.can_get_constant_pool = 1,
	};

	out = fopen(path, "w");
	if (!out || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) ||
	    (*jvmti)->AddCapabilities(jvmti, &wanted) ||
	    (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks)))
		return JNI_ERR;
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++)
		(*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
	return JNI_OK;
}
