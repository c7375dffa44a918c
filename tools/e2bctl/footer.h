/* The last line of the terminal on standard error, kept apart from what a command prints above it.
 * Threads: one at a time. */
#pragma once

/* The text must be narrower than the terminal. Nothing is drawn from the background, or while a
 * program has the terminal to itself, as an editor does. */
void footer_show(const char *text);
void footer_hide(void);
