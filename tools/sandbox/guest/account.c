#include "account.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <e2bfs/base/text.h>

#define BIT(capability) (UINT64_C(1) << (capability))

/* What a command that runs as root may do. Without CAP_SYS_ADMIN it cannot make a mount
 * writable, and without CAP_SYS_PTRACE it cannot read the token out of the server. */
#define ROOT_CAPABILITIES                                                                          \
	(BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) |              \
	 BIT(CAP_KILL) | BIT(CAP_SETGID) | BIT(CAP_SETUID))

static struct account accounts[] = {
	{ "user", USER_HOME, USER_ID },
	{ "root", ROOT_HOME, USER_ID },
};
static struct account *const root = &accounts[1];
static uint32_t server_capabilities;

/* Acts on the calling thread alone. */
static int set_capabilities(uint32_t effective, uint32_t permitted)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2] = { { .effective = effective,
						    .permitted = permitted } };

	return (int)syscall(SYS_capset, &header, data);
}

/* These are the machine's own nodes, and one of our accounts is their owner. On a read-only mount
 * they still work, but chmod and chown do not. */
static int protect_devices(void)
{
	static const char *const devices[] = { "/dev/full", "/dev/null",    "/dev/random",
					       "/dev/tty",  "/dev/urandom", "/dev/zero" };
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	for (size_t i = 0; i < COUNT_OF(devices); i++)
		if (mount_setattr(-1, devices[i], 0, &read_only, sizeof(read_only)) < 0)
			return -1;
	return 0;
}

static int become_root(void)
{
	static const char *const places[] = { ROOT_HOME, "/tmp", "/var/tmp", "/dev/shm" };

	if (setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0 ||
	    protect_devices() < 0)
		return -1;

	for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
		if (!(ROOT_CAPABILITIES & BIT(capability)) &&
		    prctl(PR_CAPBSET_DROP, capability) < 0)
			return -1;

	/* One stays the home's owner's if an earlier run had other IDs. */
	for (size_t i = 0; i < COUNT_OF(places); i++)
		(void)!chown(places[i], 0, 0);
	return 0;
}

int accounts_prepare(struct call *call, const struct settings *settings)
{
	server_capabilities = BIT(CAP_DAC_OVERRIDE);
	if (settings->real_root) {
		if (become_root() < 0)
			return fail(call, -errno,
				    "cannot set up the sandbox's root account (%m); run it as an "
				    "ordinary user");
		root->id = 0;
		server_capabilities = ROOT_CAPABILITIES | BIT(CAP_SYS_PTRACE);
	}

	/* This also empties the sets through which commands would inherit capabilities. Where a
	 * security module grants none, the server makes do with the user's rights. */
	if (set_capabilities(server_capabilities, server_capabilities) < 0) {
		server_capabilities = 0;
		if (set_capabilities(0, 0) < 0)
			return fail(call, -errno, "cannot give up privileges: %m");
	}
	return 0;
}

const struct account *account_by_name(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(accounts); i++)
		if (streq(accounts[i].name, name))
			return &accounts[i];
	return NULL;
}

const struct account *account_by_id(uid_t id)
{
	for (size_t i = 0; i < COUNT_OF(accounts); i++)
		if (accounts[i].id == id)
			return &accounts[i];
	return NULL;
}

void account_limit_thread(const struct account *account)
{
	const struct account *identity = account ? account : root;

	set_capabilities(server_capabilities, server_capabilities);
	setfsgid(identity->id);
	setfsuid(identity->id);
	if (account && account->id != 0)
		set_capabilities(0, server_capabilities);
}

int account_become(const struct account *account)
{
	uid_t id = account->id;

	if (id == 0)
		return 0;
	/* The C library's wrappers would change every thread of the server. */
	if (syscall(SYS_setresgid, id, id, id) < 0 || syscall(SYS_setresuid, id, id, id) < 0)
		return -1;
	return set_capabilities(0, 0);
}
