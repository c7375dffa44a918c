#include "words.h"

void words_free(struct words *words)
{
	for (size_t i = 0; i < words->count; i++)
		free(words->items[i]);
	free(words->items);
	*words = (struct words){ 0 };
}

void words_printf(struct words *words, const char *format, ...)
{
	va_list arguments;

	/* Room doubles whenever the count reaches a power of two. */
	if ((words->count & (words->count - 1)) == 0)
		words->items = xreallocarray(words->items, 2 * words->count + 2, sizeof(char *));

	va_start(arguments, format);
	words->items[words->count++] = xvasprintf(format, arguments);
	va_end(arguments);
	words->items[words->count] = NULL;
}

void words_add_all(struct words *words, const char *const *items)
{
	for (; *items; items++)
		words_printf(words, "%s", *items);
}
