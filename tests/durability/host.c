/* Preloaded into a cluster's node, this gives it a host of its own.
 *
 * Its clock is $SKEW_SECONDS ahead, and it calls from $SOURCE_ADDRESS. While the file $HANG_FILE
 * exists, its log takes no writes. */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int failed = (int)syscall(SYS_clock_gettime, clock, time);
    const char *skew = clock == CLOCK_REALTIME ? getenv("SKEW_SECONDS") : NULL;
    time->tv_sec += skew ? atol(skew) : 0;
    return failed;
}

int connect(int socket, const struct sockaddr *to, socklen_t length) {
    const char *source = getenv("SOURCE_ADDRESS");
    struct sockaddr_in from = {.sin_family = AF_INET};
    if (source && inet_aton(source, &from.sin_addr) && bind(socket, (struct sockaddr *)&from, sizeof from) != 0) {
        return -1;
    }
    return (int)syscall(SYS_connect, socket, to, length);
}

static int is_log(int fd) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/wal/") != NULL;
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
    const char *hang = getenv("HANG_FILE");
    while (hang && access(hang, F_OK) == 0 && is_log(fd)) {
        usleep(10000);
    }
    return syscall(SYS_writev, fd, parts, count);
}
