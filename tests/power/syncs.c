/* Preloaded into each process of a simulated machine, to stand between it and fsync.
 *
 * It acts on what is under $POWER_DISK, as the files in $POWER_CONTROL say:
 *
 *   fuse     "N TEXT": the power fails at the Nth sync of a path that has TEXT in it
 *   blown    made at that moment. From then on no sync returns
 *   ignored  "TEXT": a sync of a path that has TEXT in it does nothing
 *   synced/  if it is there, it gets what each sync has promised, named by inode: a file's
 *            content, or a folder's entries
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void read_setting(int control, const char *name, char *text) {
    int file = openat(control, name, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, text, PATH_MAX - 1);
    text[size < 0 ? 0 : size] = 0;
    close(file);
}

static void burn_fuse(int control, const char *path) {
    char fuse[PATH_MAX], *text;
    read_setting(control, "fuse", fuse);
    long last = strtol(fuse, &text, 10);
    if (last && strstr(path, text + 1)) {
        /* Appending a byte counts across processes. */
        int count = openat(control, "count", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
        if (write(count, ".", 1) == 1 && lseek(count, 0, SEEK_CUR) >= last)
            mkdirat(control, "blown", 0700);
        close(count);
    }
    while (!faccessat(control, "blown", F_OK, 0)) pause();
}

/* Each entry is its inode, its mode, its name and what it links to, each ended by a zero. */
static void copy_entries(int folder, int copy) {
    DIR *entries = fdopendir(dup(folder));
    for (struct dirent *entry; (entry = readdir(entries));) {
        char *name = entry->d_name, target[PATH_MAX] = "";
        struct stat status;
        if (!strcmp(name, ".") || !strcmp(name, "..")) continue;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW)) continue;
        if (S_ISLNK(status.st_mode) && readlinkat(folder, name, target, PATH_MAX - 1) < 0) continue;
        dprintf(copy, "%lu%c%u%c%s%c%s%c", status.st_ino, 0, status.st_mode, 0, name, 0, target, 0);
    }
    closedir(entries);
}

void keep_as_synced(const char *path, const char *synced_folder) {
    int synced = open(synced_folder, O_RDONLY | O_CLOEXEC);
    if (synced < 0) return;
    flock(synced, LOCK_EX); /* or an earlier copy could replace a later one */
    int source = open(path, O_RDONLY | O_CLOEXEC);
    int copy = openat(synced, "new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct stat status;
    if (copy < 0 || fstat(source, &status)) abort();
    if (S_ISDIR(status.st_mode))
        copy_entries(source, copy);
    else if (sendfile(copy, source, NULL, status.st_size) < 0)
        abort();
    char inode[32];
    sprintf(inode, "%lu", status.st_ino);
    renameat(synced, "new", synced, inode);
    flock(synced, LOCK_UN); /* a fork may have a copy of the descriptor */
    close(copy), close(source), close(synced);
}

static int sync_by(long call, int descriptor) {
    char link[32], path[PATH_MAX] = "", text[PATH_MAX];
    char *disk = getenv("POWER_DISK"), *control_folder = getenv("POWER_CONTROL");
    sprintf(link, "/proc/self/fd/%d", descriptor);
    if (!disk || readlink(link, path, PATH_MAX - 1) < 0 || strncmp(path, disk, strlen(disk)))
        return syscall(call, descriptor);
    const char *on_disk = path + strlen(disk);
    int control = open(control_folder, O_RDONLY | O_CLOEXEC);
    burn_fuse(control, on_disk);
    read_setting(control, "ignored", text);
    close(control);
    if (*text && strstr(on_disk, text)) return 0;
    snprintf(text, PATH_MAX, "%s/synced", control_folder);
    keep_as_synced(link, text);
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return sync_by(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return sync_by(SYS_fdatasync, descriptor); }
