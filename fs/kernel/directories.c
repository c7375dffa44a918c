/* Operations on open directories. A listing is taken whole at offset 0 and served from there, so a
 * reader sees each name once, whatever changes meanwhile. */
#include <e2bfs/base/thread.h>

#include "inodes.h"
#include "request.h"

/* An offset is 0 for ".", 1 for "..", and then this plus a position in the listing. */
#define FIRST_NAME 2
#define UNKNOWN_INODE 0xffffffff

struct open_directory {
	struct list link;
	struct item item; /* Held. */
	struct listing listing;
	bool listed;
};

/* One reply to readdir or readdirplus. */
struct page {
	struct request *request;
	struct item directory;
	bool plus;
	char *bytes;
	size_t size, used;
	struct buf remembered; /* Node IDs. */
};

static struct open_directory *directory_of(const struct fuse_file_info *info)
{
	return (struct open_directory *)(uintptr_t)info->fh;
}

static void release_directory(struct kernel *kernel, struct open_directory *open)
{
	pthread_mutex_lock(&kernel->lock);
	list_remove(&open->link);
	pthread_mutex_unlock(&kernel->lock);
	if (open->item.ops->close_directory)
		open->item.ops->close_directory(open->item);
	item_drop(open->item);
	listing_free(&open->listing);
	free(open);
}

void release_all_directories(struct kernel *kernel)
{
	LIST_EACH(open, &kernel->open_directories, struct open_directory, link)
		release_directory(kernel, open);
}

static void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct kernel *kernel = request.kernel;
	struct item item;

	int r = request_item(&request, id, &item);
	if (r == 0)
		r = ASK(item.ops, open_directory, 0, &request.call, item);
	if (r < 0) {
		reply_result(&request, r);
		return;
	}

	struct open_directory *open = NEW(struct open_directory);
	open->item = item_hold(item);
	pthread_mutex_lock(&kernel->lock);
	list_append(&kernel->open_directories, &open->link);
	pthread_mutex_unlock(&kernel->lock);
	info->fh = (uintptr_t)open;
	if (fuse_reply_open(req, info) < 0)
		release_directory(kernel, open);
}

static void op_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
	release_directory(fuse_req_userdata(req), directory_of(info));
	fuse_reply_err(req, 0);
}

/* Advances *offset to that of the next name. False at the end. */
static bool next_name(const struct listing *listing, off_t *offset, struct listed_name *out)
{
	if (*offset < FIRST_NAME) {
		*out = (struct listed_name){ *offset == 0 ? "." : "..", UNKNOWN_INODE, S_IFDIR };
		++*offset;
		return true;
	}

	size_t position = *offset - FIRST_NAME;
	bool found = listing_next(listing, &position, out);
	*offset = (off_t)position + FIRST_NAME;
	return found;
}

/* Leaves *out as it is unless the attributes are at hand. */
static void peek(struct page *page, const char *name, struct fuse_entry_param *out)
{
	struct entry entry = { 0 };

	if (ASK(page->directory.ops, peek, -ENOENT, page->directory, name, &entry) < 0)
		return;
	*out = inodes_remember(page->request->kernel->inodes, &entry, page->request->epoch);
	buf_add(&page->remembered, &out->ino, sizeof(out->ino));
}

static bool add_to_page(struct page *page, const struct listed_name *name, off_t next)
{
	struct fuse_entry_param entry = { .attr = { .st_ino = name->inode,
						    .st_mode = name->type } };
	fuse_req_t req = page->request->req;
	size_t needed = page->plus ? fuse_add_direntry_plus(req, NULL, 0, name->name, &entry, 0)
				   : fuse_add_direntry(req, NULL, 0, name->name, &entry.attr, 0);

	if (needed > page->size - page->used)
		return false;
	if (page->plus && next > FIRST_NAME)
		peek(page, name->name, &entry);
	if (page->plus)
		fuse_add_direntry_plus(req, page->bytes + page->used, needed, name->name, &entry,
				       next);
	else
		fuse_add_direntry(req, page->bytes + page->used, needed, name->name, &entry.attr,
				  next);
	page->used += needed;
	return true;
}

static void reply_page(struct page *page, const struct listing *listing, off_t offset)
{
	struct inodes *inodes = page->request->kernel->inodes;
	struct listed_name name;

	page->bytes = xmalloc(page->size);
	while (next_name(listing, &offset, &name) && add_to_page(page, &name, offset))
		continue;
	if (fuse_reply_buf(page->request->req, page->bytes, page->used) < 0)
		for (size_t i = 0; i < page->remembered.length / sizeof(fuse_ino_t); i++)
			inodes_forget(inodes, ((fuse_ino_t *)page->remembered.data)[i], 1);
	buf_free(&page->remembered);
	free(page->bytes);
}

static void read_directory(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
			   struct open_directory *open, bool plus)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);
	struct page page = { .request = &request, .directory = item, .plus = plus, .size = size };
	int r = 0;

	if (offset == 0 || !open->listed) {
		listing_free(&open->listing);
		r = ASK(item.ops, list, 0, &request.call, item, &open->listing);
		open->listed = r >= 0;
	}
	if (r < 0)
		reply_result(&request, r);
	else
		reply_page(&page, &open->listing, offset);
}

static void op_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
		       struct fuse_file_info *info)
{
	read_directory(req, id, size, offset, directory_of(info), false);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
			   struct fuse_file_info *info)
{
	read_directory(req, id, size, offset, directory_of(info), true);
}

static void op_fsyncdir(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
	REQUEST(request, req);
	struct item item = inodes_item(request.kernel->inodes, id);

	reply_result(&request, ASK(item.ops, sync_directory, 0, &request.call, item));
}

void add_directory_operations(struct fuse_lowlevel_ops *ops)
{
	ops->opendir = op_opendir;
	ops->readdir = op_readdir;
	ops->readdirplus = op_readdirplus;
	ops->fsyncdir = op_fsyncdir;
	ops->releasedir = op_releasedir;
}
