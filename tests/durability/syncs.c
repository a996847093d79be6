/* Preloaded into the server, this notes what each sync has made durable. power.rs reads the notes.
 *
 * In $SYNCS_DIR, `log` gets a line for each sync, and `inodes/` a link to each file that a synced
 * directory lists. While `fail` exists there, every sync fails, and while `full` does, every append
 * to the log. The process is killed as it begins sync number $DIE_AT_SYNC, and leaves `died`. */

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void check(int holds) {
    if (!holds) {
        perror("syncs.c");
        abort();
    }
}

/* Zeros are written ahead in a segment of the log, so only its writer's offset says what is written. */
static off_t segment_bytes(const struct stat *segment) {
    off_t written = -1;
    for (int fd = 0; fd < 1024 && written < 0; fd++) {
        struct stat found;
        if (fstat(fd, &found) != 0 || found.st_ino != segment->st_ino) {
            continue;
        }
        /* Another thread may close it, and open something else under its number. */
        int copy = dup(fd), flags = fcntl(copy, F_GETFL);
        if (fstat(copy, &found) == 0 && found.st_ino == segment->st_ino && (flags & O_ACCMODE) != O_RDONLY) {
            written = (flags & O_APPEND) ? segment->st_size : lseek(copy, 0, SEEK_CUR);
        }
        close(copy);
    }
    return written < 0 ? segment->st_size : written;
}

static void note_file(FILE *note, const char *link, const struct stat *file) {
    char path[PATH_MAX] = "";
    check(readlink(link, path, sizeof path - 1) > 0);
    off_t written = strstr(path, "/wal/0") ? segment_bytes(file) : file->st_size;
    check(fprintf(note, "file %lu %ld %ld", file->st_ino, written, file->st_size) > 0);
}

static void note_directory(FILE *note, int notes, const char *link, const struct stat *directory) {
    DIR *listing = opendir(link);
    check(listing != NULL);
    check(fprintf(note, "directory %lu", directory->st_ino) > 0);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        /* Either way its inode number stays in use, and so names it alone. */
        int held = entry->d_name[0] == '.' ? -1 : openat(dirfd(listing), entry->d_name, O_PATH);
        struct stat found;
        if (held < 0 || fstat(held, &found) != 0) {
            continue;
        }
        if (!S_ISDIR(found.st_mode)) {
            char from[32], to[32];
            check(snprintf(from, sizeof from, "/proc/self/fd/%d", held) > 0);
            check(snprintf(to, sizeof to, "inodes/%lu", found.st_ino) > 0);
            int is_kept = linkat(AT_FDCWD, from, notes, to, AT_SYMLINK_FOLLOW) == 0 || errno == EEXIST;
            close(held);
            if (!is_kept) {
                continue;
            }
        }
        check(fprintf(note, " %s %lu %d", entry->d_name, found.st_ino, S_ISDIR(found.st_mode)) > 0);
    }
    closedir(listing);
}

static int open_notes(void) {
    const char *folder = getenv("SYNCS_DIR");
    check(folder != NULL);
    int notes = open(folder, O_PATH);
    check(notes >= 0);
    return notes;
}

/* Of files, only the log is written this way. */
ssize_t writev(int fd, const struct iovec *parts, int count) {
    struct stat file;
    int notes = open_notes();
    int is_full = faccessat(notes, "full", F_OK, 0) == 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
    close(notes);
    if (is_full) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_writev, fd, parts, count);
}

/* No real sync is needed, as the power never really fails. */
int fsync(int fd) {
    static atomic_long syncs;
    const char *last = getenv("DIE_AT_SYNC");
    int notes = open_notes();
    if (last && ++syncs == atol(last)) {
        check(mkdirat(notes, "died", 0700) == 0 && raise(SIGKILL) == 0);
    }
    if (faccessat(notes, "fail", F_OK, 0) == 0) {
        close(notes);
        errno = EIO;
        return -1;
    }
    char link[32], *line = NULL;
    size_t length = 0;
    struct stat synced;
    FILE *note = open_memstream(&line, &length);
    check(note != NULL && fstat(fd, &synced) == 0);
    check(snprintf(link, sizeof link, "/proc/self/fd/%d", fd) > 0);
    if (S_ISDIR(synced.st_mode)) {
        note_directory(note, notes, link, &synced);
    } else {
        note_file(note, link, &synced);
    }
    check(fputc('\n', note) != EOF && fclose(note) == 0);
    /* A real disk takes a while, and a power cut meanwhile finds the sync undone. */
    usleep(200);
    int log = openat(notes, "log", O_WRONLY | O_APPEND);
    check(log >= 0 && write(log, line, length) == (ssize_t)length);
    free(line);
    close(log);
    close(notes);
    return 0;
}

int fdatasync(int fd) {
    return fsync(fd);
}
