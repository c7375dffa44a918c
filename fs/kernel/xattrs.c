/* Operations on extended attributes. */
#include "inodes.h"
#include "request.h"

/* With no room, the caller asks for the length. */
static void reply_bytes(struct request *request, int result, const struct buf *bytes, size_t room)
{
	if (result < 0)
		reply_result(request, result);
	else if (room == 0)
		fuse_reply_xattr(request->req, bytes->length);
	else if (bytes->length > room)
		reply_result(request, -ERANGE);
	else
		fuse_reply_buf(request->req, bytes->data, bytes->length);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t room)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);
	AUTO_BUF value = { 0 };

	int r = ASK(item.ops, get_xattr, -ENODATA, &request.call, item, name, &value);
	reply_bytes(&request, r, &value, room);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t room)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);
	AUTO_BUF names = { 0 };

	int r = ASK(item.ops, list_xattrs, 0, &request.call, item, &names);
	reply_bytes(&request, r, &names, room);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
			size_t length, int flags)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);

	reply_result(&request, ASK(item.ops, set_xattr, -EOPNOTSUPP, &request.call, item, name,
				   value, length, flags));
}

static void op_removexattr(fuse_req_t req, fuse_ino_t id, const char *name)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);

	reply_result(&request, ASK(item.ops, remove_xattr, -EOPNOTSUPP, &request.call, item, name));
}

void add_xattr_operations(struct fuse_lowlevel_ops *ops)
{
	ops->getxattr = op_getxattr;
	ops->listxattr = op_listxattr;
	ops->setxattr = op_setxattr;
	ops->removexattr = op_removexattr;
}
