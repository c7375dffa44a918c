/* Conveniences over json-c, for documents of bounded size.
 * Threads: an object belongs to one thread at a time. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

#include <e2bfs/base/buf.h>

DEFINE_CLEANUP(json_object, json_object_put)
#define AUTO_JSON AUTO(json_object_putp) json_object

/* The caller owns the result, which is NULL for anything but one whole JSON value. */
json_object *json_parse(const char *text, size_t length);
/* Compact. Borrowed from the object. */
const char *json_text(json_object *object);
/* Indented, with a final newline, and safe on a terminal. Only stray bytes lose their value. */
void buf_add_json(struct buf *buf, json_object *object);

/* Each accepts NULL for the object, and treats a member of another type as missing. Results are
 * borrowed. A string with a NUL in it counts as missing. */
json_object *json_get(json_object *object, const char *key, json_type type);
const char *json_get_string(json_object *object, const char *key, const char *fallback);
int64_t json_get_int(json_object *object, const char *key, int64_t fallback);
bool json_get_bool(json_object *object, const char *key);
/* An RFC 3339 date as Unix time, or 0. */
double json_get_time(json_object *object, const char *key);

/* A NULL string is set as null. */
void json_set_string(json_object *object, const char *key, const char *value);
/* For text that may be anything, such as a path: see buf_add_printable(). */
void json_set_printable(json_object *object, const char *key, const char *value);
void json_set_int(json_object *object, const char *key, int64_t value);
void json_set_bool(json_object *object, const char *key, bool value);
/* Unix time as RFC 3339. 0 is set as null. */
void json_set_time(json_object *object, const char *key, double when);
/* These return the new, empty member, borrowed. */
json_object *json_set_object(json_object *object, const char *key);
json_object *json_set_array(json_object *object, const char *key);
json_object *json_append_object(json_object *array);
