#include "acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <e2bfs/wire/files.h>

/* An ID may stand only once, so the two change places. */
static uint32_t exchange(uint32_t id, uint32_t from, uint32_t to)
{
	if (id == from)
		return to;
	return id == to ? from : id;
}

void acl_translate(const char *name, struct buf *value, struct owner from, struct owner to)
{
	if (!(xattr_trait(name) & (TRAIT_ACL | TRAIT_DEFAULT_ACL)))
		return;
	for (size_t at = sizeof(struct posix_acl_xattr_header);
	     at + sizeof(struct posix_acl_xattr_entry) <= value->length;
	     at += sizeof(struct posix_acl_xattr_entry)) {
		struct posix_acl_xattr_entry *entry = (void *)(value->data + at);
		if (le16toh(entry->e_tag) == ACL_USER)
			entry->e_id = htole32(exchange(le32toh(entry->e_id), from.uid, to.uid));
		else if (le16toh(entry->e_tag) == ACL_GROUP)
			entry->e_id = htole32(exchange(le32toh(entry->e_id), from.gid, to.gid));
	}
}
