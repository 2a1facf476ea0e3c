package duck

// DuckDB truncates every file that it creates. Ext4 takes that for a file being
// replaced, and starts writing it to disk when it is closed. Blocks that would have
// died in memory then fill the disk's queue, where the log's next sync waits behind
// them. So the linker leads ftruncate here, which leaves an empty file alone.

/*
#cgo LDFLAGS: -Wl,--wrap=ftruncate
#include <sys/stat.h>
#include <sys/types.h>

int __real_ftruncate(int fd, off_t length);

int __wrap_ftruncate(int fd, off_t length) {
	struct stat file;
	if (length == 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0) {
		return 0;
	}
	return __real_ftruncate(fd, length);
}
*/
import "C"
