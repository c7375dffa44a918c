/* What command.c and command_follow.c share. */
#pragma once

#include <inttypes.h>

#include <e2bfs/e2b/command.h>
#include <e2bfs/e2b/script.h>

#define ID_FORMAT "%016" PRIx64
#define UPLOAD_FORMAT "upload." ID_FORMAT

/* An ID as an argument, and "" for 0. It lives until the end of the enclosing block. */
#define SCRIPT_ID(id) command_format_id((char[17]){ 0 }, id)
const char *command_format_id(char text[static 17], uint64_t id);

/* script_begin() for a library that needs command_state.sh. */
void command_script_begin(struct buf *script, const char *library);
