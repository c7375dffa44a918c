#include "http_pool.h"

#include <dirent.h>
#include <fnmatch.h>

#include <e2bfs/base/thread.h>

#define MOST_IDLE 12

struct http_pool {
	pthread_mutex_t lock;
	struct connection idle[MOST_IDLE]; /* A stack, so the warmest is used first. */
	size_t idle_count;
};

/* Whom we trust. Set once; NULL leaves libcurl's default. */
static struct {
	const char *file, *directory;
	bool directory_suffices;
} authorities;

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static bool has_hashed_certificates(const char *path)
{
	DIR *directory = path ? opendir(path) : NULL;
	bool found = false;

	if (!directory)
		return false;
	for (struct dirent *entry; !found && (entry = readdir(directory));)
		found = fnmatch("????????.0", entry->d_name, 0) == 0;
	closedir(directory);
	return found;
}

static void set_up_library(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);

	/* The curl program reads these variables, but the library does not. */
	authorities.file = variable("CURL_CA_BUNDLE") ?: variable("SSL_CERT_FILE");
	authorities.directory = variable("SSL_CERT_DIR");

	/* Every connection would parse the system's bundle into a megabyte of its own, whereas a
	 * directory of the same certificates is searched on demand. */
	authorities.directory_suffices =
		!authorities.file && !authorities.directory &&
		has_hashed_certificates(curl_version_info(CURLVERSION_NOW)->capath);
}

struct http_pool *http_pool_new(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct http_pool *pool = NEW(struct http_pool);

	pthread_once(&once, set_up_library);
	pthread_mutex_init(&pool->lock, NULL);
	return pool;
}

static void connection_close(struct connection connection)
{
	curl_easy_cleanup(connection.easy);
	curl_multi_cleanup(connection.multi);
}

static bool pop_idle(struct http_pool *pool, struct connection *out)
{
	LOCKED(&pool->lock);
	if (pool->idle_count == 0)
		return false;
	*out = pool->idle[--pool->idle_count];
	return true;
}

static bool push_idle(struct http_pool *pool, struct connection connection)
{
	LOCKED(&pool->lock);
	if (pool->idle_count == MOST_IDLE)
		return false;
	pool->idle[pool->idle_count++] = connection;
	return true;
}

static void close_idle(struct http_pool *pool)
{
	for (struct connection connection; pop_idle(pool, &connection);)
		connection_close(connection);
}

void http_pool_free(struct http_pool *pool)
{
	if (pool)
		close_idle(pool);
	free(pool);
}

struct connection connection_take(struct http_pool *pool)
{
	struct connection connection;

	if (!pop_idle(pool, &connection)) {
		connection.multi = must_have(curl_multi_init());
		connection.easy = must_have(curl_easy_init());
		connection.socket = -1;
	}

	CURL *easy = connection.easy;
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(easy, CURLOPT_USERAGENT, "e2bfs/" E2BFS_VERSION);
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	if (authorities.file || authorities.directory_suffices)
		curl_easy_setopt(easy, CURLOPT_CAINFO, authorities.file);
	if (authorities.directory)
		curl_easy_setopt(easy, CURLOPT_CAPATH, authorities.directory);
	return connection;
}

void connection_return(struct http_pool *pool, struct connection connection)
{
	curl_easy_reset(connection.easy);
	if (!push_idle(pool, connection))
		connection_close(connection);
}

void connection_discard(struct http_pool *pool, struct connection connection, bool with_idle)
{
	connection_close(connection);
	if (with_idle)
		close_idle(pool);
}
