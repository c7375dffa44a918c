/* Connections, for http.c. Each is a libcurl multi handle that carries one exchange at a time, so
 * parallel exchanges never share a TCP window, even under HTTP/2.
 * Threads: call from any thread. A connection belongs to whoever took it. */
#pragma once

#include <curl/curl.h>

#include <e2bfs/net/http.h>

struct connection {
	CURLM *multi;
	CURL *easy;
	int socket; /* libcurl's latest, to look at; -1 before the first. */
};

/* The easy handle comes with the settings that all exchanges share. */
struct connection connection_take(struct http_pool *pool);
void connection_return(struct http_pool *pool, struct connection connection);
/* Also closes the idle ones, which have most likely met the same fate. */
void connection_discard(struct http_pool *pool, struct connection connection, bool with_idle);
