#include <e2bfs/base/json.h>

#include <ctype.h>
#include <limits.h>
#include <time.h>

#include <e2bfs/base/text.h>

DEFINE_CLEANUP(json_tokener, json_tokener_free)

json_object *json_parse(const char *text, size_t length)
{
	if (length == 0 || length > INT_MAX)
		return NULL;

	AUTO(json_tokener_freep) json_tokener *tokener = must_have(json_tokener_new());
	AUTO_JSON *value = json_tokener_parse_ex(tokener, text, (int)length);
	return json_tokener_get_parse_end(tokener) == length ? TAKE(value) : NULL;
}

const char *json_text(json_object *object)
{
	return json_object_to_json_string_ext(object, JSON_C_TO_STRING_PLAIN |
							      JSON_C_TO_STRING_NOSLASHESCAPE);
}

/* json-c escapes neither DEL nor the C1 controls, and lets bytes through that are not UTF-8. */
void buf_add_json(struct buf *buf, json_object *object)
{
	const int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	size_t length;
	const char *text = json_object_to_json_string_length(object, style, &length);

	for (size_t at = 0, run; at < length; at += run ?: 1) {
		const unsigned char *first = (const unsigned char *)text + at;

		run = utf8_character_length(text + at, length - at);
		if (run == 0)
			buf_puts(buf, "\\ufffd");
		else if (first[0] == 0x7f || (first[0] == 0xc2 && first[1] < 0xa0))
			buf_printf(buf, "\\u%04x", first[run - 1]);
		else
			buf_add(buf, first, run);
	}
	buf_putc(buf, '\n');
}

json_object *json_get(json_object *object, const char *key, json_type type)
{
	json_object *member = NULL;

	json_object_object_get_ex(object, key, &member);
	return json_object_is_type(member, type) ? member : NULL;
}

const char *json_get_string(json_object *object, const char *key, const char *fallback)
{
	json_object *member = json_get(object, key, json_type_string);
	if (!member)
		return fallback;

	const char *text = json_object_get_string(member);
	return strlen(text) == (size_t)json_object_get_string_len(member) ? text : fallback;
}

int64_t json_get_int(json_object *object, const char *key, int64_t fallback)
{
	json_object *member = json_get(object, key, json_type_int);

	return member ? json_object_get_int64(member) : fallback;
}

bool json_get_bool(json_object *object, const char *key)
{
	return json_object_get_boolean(json_get(object, key, json_type_boolean));
}

double json_get_time(json_object *object, const char *key)
{
	const char *text = json_get_string(object, key, "");
	struct tm fields = { 0 };
	double fraction = 0, weight = 1;

	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
	if (!rest)
		return 0;
	if (*rest == '.')
		for (rest++; isdigit((unsigned char)*rest); rest++)
			fraction += (*rest - '0') * (weight /= 10);
	if (!strptime(rest, "%z", &fields))
		return 0;

	long offset = fields.tm_gmtoff;
	return (double)(timegm(&fields) - offset) + fraction;
}

static json_object *set(json_object *object, const char *key, json_object *member)
{
	json_object_object_add(object, key, must_have(member));
	return member;
}

void json_set_string(json_object *object, const char *key, const char *value)
{
	if (value)
		set(object, key, json_object_new_string(value));
	else
		json_object_object_add(object, key, NULL);
}

void json_set_printable(json_object *object, const char *key, const char *value)
{
	AUTO_BUF printable = { 0 };

	if (value)
		buf_add_printable(&printable, value, strlen(value));
	json_set_string(object, key, value ? buf_text(&printable) : NULL);
}

void json_set_int(json_object *object, const char *key, int64_t value)
{
	set(object, key, json_object_new_int64(value));
}

void json_set_bool(json_object *object, const char *key, bool value)
{
	set(object, key, json_object_new_boolean(value));
}

void json_set_time(json_object *object, const char *key, double when)
{
	time_t seconds = when > 0 && when < UINT32_MAX ? (time_t)when : 0;
	struct tm fields;
	char text[32];

	if (seconds && gmtime_r(&seconds, &fields) &&
	    strftime(text, sizeof(text), "%FT%TZ", &fields))
		json_set_string(object, key, text);
	else
		json_set_string(object, key, NULL);
}

json_object *json_set_object(json_object *object, const char *key)
{
	return set(object, key, json_object_new_object());
}

json_object *json_set_array(json_object *object, const char *key)
{
	return set(object, key, json_object_new_array());
}

json_object *json_append_object(json_object *array)
{
	json_object *member = must_have(json_object_new_object());

	json_object_array_add(array, member);
	return member;
}
