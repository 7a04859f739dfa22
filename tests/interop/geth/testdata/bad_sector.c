// Preloaded, this makes one sector of one file unreadable, and writes a line for each attempt.
//
//   BAD_INODE, BAD_OFFSET   the file and the start of the sector
//   BAD_LOG                 the file for the lines
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SECTOR_BYTES = 4096 };

static int fails(int file, size_t length, off_t offset) {
    struct stat status;
    off_t bad = atoll(getenv("BAD_OFFSET"));
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_ino != strtoull(getenv("BAD_INODE"), NULL, 10)) {
        return 0;
    }
    if (offset >= bad + SECTOR_BYTES || offset + (off_t)length <= bad) {
        return 0;
    }
    int log = open(getenv("BAD_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    syscall(SYS_write, log, "read\n", 5);
    close(log);
    errno = EIO;
    return 1;
}

ssize_t pread64(int file, void *buffer, size_t length, off64_t offset) {
    return fails(file, length, offset) ? -1 : syscall(SYS_pread64, file, buffer, length, offset);
}

ssize_t read(int file, void *buffer, size_t length) {
    return fails(file, length, lseek(file, 0, SEEK_CUR)) ? -1 : syscall(SYS_read, file, buffer, length);
}
