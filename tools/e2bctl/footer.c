#include "footer.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "progress.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define MAKE_ROOM_BELOW "\033D\033M"
#define SCROLL_ROWS "\033[1;%ur"
#define SCROLL_ALL "\033[r"
#define LAST_ROW "\033[999;1H"

#define FEWEST_ROWS 3

static const int ending_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP };
static volatile sig_atomic_t is_shown;

void footer_hide(void)
{
	static const char codes[] = SAVE_CURSOR SCROLL_ALL LAST_ROW ERASE_LINE RESTORE_CURSOR;

	if (is_shown)
		write_all(STDERR_FILENO, codes, strlen(codes));
	is_shown = false;
}

static void hide_and_obey(int number)
{
	footer_hide();
	raise(number);
}

/* A shell must get its whole terminal back. */
static void catch_signals(void)
{
	const struct sigaction once = { .sa_handler = hide_and_obey,
					.sa_flags = SA_RESETHAND | SA_RESTART };

	for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
		struct sigaction present;
		if (sigaction(ending_signals[i], NULL, &present) == 0 &&
		    present.sa_handler == SIG_DFL)
			sigaction(ending_signals[i], &once, NULL);
	}
}

static bool may_draw(struct winsize *size)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	struct termios modes;

	return (foreground <= 0 || foreground == getpgrp()) &&
	       tcgetattr(STDERR_FILENO, &modes) == 0 && (modes.c_lflag & ICANON) &&
	       ioctl(STDERR_FILENO, TIOCGWINSZ, size) == 0 && size->ws_row >= FEWEST_ROWS;
}

void footer_show(const char *text)
{
	struct winsize size;
	AUTO_BUF codes = { 0 };

	if (!may_draw(&size)) {
		footer_hide();
		return;
	}
	catch_signals();
	if (!is_shown)
		buf_puts(&codes, MAKE_ROOM_BELOW);
	buf_printf(&codes, SAVE_CURSOR SCROLL_ROWS LAST_ROW ERASE_LINE "%s" RESTORE_CURSOR,
		   size.ws_row - 1U, text);
	is_shown = true;
	write_all(STDERR_FILENO, codes.data, codes.length);
}
