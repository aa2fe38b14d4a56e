/* usage: fuse_hold -f MOUNT-POINT
 * A file system with one file, /data, whose reads are never answered. Killing the server fails them. */
#define FUSE_USE_VERSION 31

#include <errno.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static void *announce(struct fuse_conn_info *connection, struct fuse_config *config)
{
    dprintf(STDOUT_FILENO, "mounted\n");
    return NULL;
}

static int describe(const char *path, struct stat *status, struct fuse_file_info *file)
{
    *status = (struct stat){.st_mode = S_IFDIR | 0755, .st_nlink = 1, .st_size = 1 << 20};
    if (strcmp(path, "/data") == 0)
        status->st_mode = S_IFREG | 0644;
    else if (strcmp(path, "/") != 0)
        return -ENOENT;
    return 0;
}

static int withhold(const char *path, char *buffer, size_t size, off_t offset, struct fuse_file_info *file)
{
    dprintf(STDOUT_FILENO, "holding\n");
    pause();
    return -EIO;
}

// NOLINTEND(misc-unused-parameters)

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = announce, .getattr = describe, .read = withhold};
    return fuse_main(argc, argv, &operations, NULL);
}
