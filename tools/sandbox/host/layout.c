#include "layout.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "scratch.h"

/* The system's programs, and the parts of /etc that they need and that hold no secret. */
static const char system_paths[] =
	"{/usr,/bin,/sbin,/lib,/lib32,/lib64,/libx32,"
	"/etc/{alternatives,ca-certificates,fonts,java*,ld.so.*,localtime,magic,matplotlibrc,"
	"mime.types,os-release,perl,pki/ca-trust,pki/tls/certs,protocols,python3*,services,"
	"ssl/cert.pem,ssl/certs,ssl/openssl.cnf,terminfo}}";

static const struct {
	const char *path, *text;
} own_files[] = {
	{ "/etc/passwd", "root:x:0:0:root:" ROOT_HOME ":/bin/bash\n"
			 "user:x:1000:1000::" USER_HOME ":/bin/bash\n"
			 "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n" },
	{ "/etc/group", "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n" },
	{ "/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n" },
	{ "/etc/hostname", "sandbox\n" },
	{ "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
};

char *find_program(const char *name)
{
	const char *own = getenv("PATH");
	AUTO_FREE char *directories = xstrdup(own ? own : GUEST_PATH);

	for (char *rest = directories; rest;) {
		AUTO_FREE char *path = xasprintf("%s/%s", strsep(&rest, ":"), name);

		if (access(path, X_OK) == 0)
			return TAKE(path);
	}
	return NULL;
}

static void add_system(struct words *arguments)
{
	glob_t found;

	if (glob(system_paths, GLOB_BRACE, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		char target[PATH_MAX] = "";

		if (!starts_with(path, "/etc/") && readlink(path, target, sizeof(target) - 1) > 0)
			words_add(arguments, "--symlink", target, path);
		else
			words_add(arguments, "--ro-bind-try", path, path);
	}
	globfree(&found);
}

static int add_own_files(struct call *call, struct words *arguments)
{
	for (size_t i = 0; i < COUNT_OF(own_files); i++) {
		int fd = memfd_create(own_files[i].path, 0);

		if (fd < 0 || pwrite_all(fd, own_files[i].text, strlen(own_files[i].text), 0) < 0)
			return fail(call, -errno, "cannot prepare %s: %m", own_files[i].path);
		words_add(arguments, "--perms", "0644", "--file");
		words_printf(arguments, "%d", fd);
		words_add(arguments, own_files[i].path);
	}
	return 0;
}

static void add_applets(FILE *list, const char *directory, struct words *arguments)
{
	for (char name[NAME_MAX]; fgets(name, sizeof(name), list);) {
		name[strcspn(name, "\n")] = '\0';
		if (streq(name, "busybox") || streq(name, "bash"))
			continue;
		words_add(arguments, "--symlink", "busybox");
		words_printf(arguments, "%s/%s", directory, name);
	}
}

static bool is_real_directory(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* Covers every directory of programs, and fills /bin anew. */
static int add_busybox(struct call *call, struct words *arguments)
{
	AUTO_FREE char *busybox = find_program("busybox");
	AUTO_FREE char *bash = find_program("bash");
	if (!busybox || !bash)
		return fail(call, -ENOENT, "--tools busybox needs busybox and bash; install them");

	const char *bin = is_real_directory("/bin") ? "/bin" : "/usr/bin";
	char directories[] = GUEST_PATH;
	for (char *rest = directories; rest;) {
		const char *directory = strsep(&rest, ":");

		if (is_real_directory(directory))
			words_add(arguments, "--tmpfs", directory);
	}
	words_add(arguments, "--ro-bind", busybox);
	words_printf(arguments, "%s/busybox", bin);
	words_add(arguments, "--ro-bind", bash);
	words_printf(arguments, "%s/bash", bin);

	setenv("BUSYBOX", busybox, 1);
	FILE *list = popen("\"$BUSYBOX\" --list", "re"); /* NOLINT(cert-env33-c): a fixed command */
	if (!list)
		return fail(call, -errno, "cannot run %s: %m", busybox);
	add_applets(list, bin, arguments);
	if (pclose(list) != 0)
		return fail(call, -EIO, "%s --list failed; install a complete busybox", busybox);
	words_add(arguments, "--remount-ro", bin);
	return 0;
}

static void add_scratch(struct words *arguments, const char *scratch, const char *part,
			const char *path)
{
	words_add(arguments, "--bind");
	words_printf(arguments, "%s/%s", scratch, part);
	words_add(arguments, path);
}

int layout_describe(struct call *call, const struct options *options, const char *scratch,
		    struct words *arguments)
{
	/* Named here, since bubblewrap closes the parents that it makes by itself to others. */
	words_add(arguments, "--dir", "/etc", "--dir", "/etc/ssl", "--dir", "/home", "--dir",
		  "/var");
	add_system(arguments);
	if (options->network)
		words_add(arguments, "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf");

	int r = add_own_files(call, arguments);
	if (r == 0 && options->busybox)
		r = add_busybox(call, arguments);
	if (r < 0)
		return r;

	words_add(arguments, "--proc", "/proc", "--dev", "/dev");
	/* The kernel's settings obey ID 0 even without capabilities, and a new /proc has them. */
	words_add(arguments, "--ro-bind-try", "/proc/sys", "/proc/sys");
	words_add(arguments, "--perms", "1777", "--tmpfs", "/dev/shm");
	words_add(arguments, "--bind", options->home, USER_HOME);
	add_scratch(arguments, scratch, SCRATCH_TMP, "/tmp");
	add_scratch(arguments, scratch, SCRATCH_VAR_TMP, "/var/tmp");
	add_scratch(arguments, scratch, SCRATCH_ROOT, ROOT_HOME);
	words_add(arguments, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/");
	return 0;
}
