// SPDX-License-Identifier: GPL-2.0
#include "json-string.h"

#include <string.h>

#include <linux/types.h>

/* The length of the character at @s by RFC 3629, or 0 if it is not valid. */
static int utf8_length(const u8 *s)
{
	int length = *s < 0x80 ? 1 : *s < 0xc2 ? 0 : *s < 0xe0 ? 2 : *s < 0xf0 ? 3 : 4;
	u8 low = *s == 0xe0 ? 0xa0 : *s == 0xf0 ? 0x90 : 0x80;
	u8 high = *s == 0xed ? 0x9f : *s == 0xf4 ? 0x8f : 0xbf;

	for (int i = 1; i < length; i++, low = 0x80, high = 0xbf) {
		if (s[i] < low || s[i] > high)
			return 0;
	}
	return *s > 0xf4 ? 0 : length;
}

/* Print @text, which may be NULL, in quotes. A byte that is not UTF-8 becomes U+FFFD. */
void json__fputs(const char *text, FILE *fp)
{
	static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";

	fputc('"', fp);
	while (text && *text) {
		const char *found = strchr(special, *text);
		int length = utf8_length((const u8 *)text);

		if (found)
			fprintf(fp, "\\%c", letters[found - special]);
		else if (!length || (u8)*text < ' ')
			fprintf(fp, "\\u%04x", length ? *text : 0xfffd);
		else
			fwrite(text, 1, length, fp);
		text += length ?: 1;
	}
	fputc('"', fp);
}
