// Package disk measures the space that a task's directory takes, and says when
// that is certainly more than the task reserved.
//
// The figure is what du -sx would print, plus files that are deleted but still
// open, minus volumes. A Collector keeps the schedule, and its sampler chooses a
// method. A tree holds a total for each directory, watches mark those that
// change, a walker reads them again, and a confirmation checks an overrun.
// docs/disk.md has what an operator sees of this, and its limits.
//
// # Methods
//
// A project quota is read with quotactl_fd, or without the privilege with statfs.
// That describes the project only while it has an enforced limit, and is clipped
// when the project or the file system is nearly full. The other methods also read
// each process's descriptors and mappings from /proc, unless no process has run
// and the total has not changed.
//
// For incremental totals, each directory has an inotify watch. A watch fires once
// and is armed again when the directory is read, so a flood of writes queues one
// event. Events wait in the queue until a sample reads them. Directories are known
// by inode, so renaming a tree costs a reading of its old and new parents.
//
// A directory of 1,000 entries or more also remembers the sizes of up to 256
// changing files. A new file in it, or one that changed before, costs one stat; the
// first change to an old file costs a reading of the directory. If such a directory
// overflows the event queue, the tree is walked once and the directory goes back to
// a watch that fires once.
//
// Some changes raise no event where the file is counted:
//
//   - Writes through mmap are found at the next sample, from /proc/PID/maps or the
//     file's last close.
//   - XFS takes back space allocated past a file's end, and ext4 adds or frees index
//     blocks at writeback. The largest hundred or so such files are measured at each
//     sample, and the rest wait for a cross-check.
//   - A new hard link to a file in an unchanged directory, or from outside, makes the
//     next sample a walk.
//   - A write through a second name that is gone before any sample sees it is found by
//     an early cross-check, and any other drift by a regular one.
//
// A cross-check is a walk in place of a scheduled sample. It comes at most hourly and
// takes at most 1/200 of the CPU budget. After names have been added or removed it
// comes early, as soon as it fits in a tenth of the budget.
//
// # Polls and peaks
//
// A poll reads the processes' CPU clocks and the free space. It comes every 208 ms if
// the figure has changed in the last 2.5 s, and every 625 ms if the task has used CPU
// time in that span. An idle task is polled as soon as a file changes, if there is an
// inotify instance to spare. It is also polled every 1.25 s if it has a limit, and
// otherwise every 5 s and then less and less often.
//
// A poll leads to a measurement if the file system has lost more space than the task
// had left. It also does so every 1.25 s if the task has run, which finds a writer
// whose growth a neighbour's deletions hide, and sooner while the figure moves or free
// space suggests a new peak. Those measurements keep to 1/14 of the CPU budget; beyond
// that it takes a task that wrote more than it had left. An unscheduled reading is
// reported if it differs from the last by 1% of the limit.
//
// The bound of the peak counts writes by write_bytes in /proc/PID/io, or on tmpfs by
// wchar.
//
// The rest of the sandbox is measured again if the task has run: with each scheduled
// sample and, with a limit, every 1.25 s. It has a tenth of the budget, and no sample
// waits more than 250 ms for it.
//
// # Pacing
//
// A sample that has used up its credit pauses. It borrows instead, and half of the
// later budget repays that, once it has counted more than the limit, or when two of
// these have happened since the last complete sample began:
//
//   - The file system has lost more free space than the task had left.
//   - The task has written more than it had left. A fallocate is no write, and on a
//     file system with a journal nor is a mkdir.
//   - The sample has found growth of 256 KiB and 1% of the peak.
//
// # Confirmation
//
// A pass takes time. It can meet a moving file twice, or add up files that never
// existed together, so its total is never enough to stop a task. When that is over the
// limit, the sampler sweeps all the files that it saw changing, measuring each 4 to 16
// times in quick succession, and makes another pass. Only what was there throughout
// counts:
//
//   - A file whose ctime is older than the first sweep counts in full, since it cannot
//     have been moved or written.
//   - One that every sweep found counts once, at the smallest size that it had, even if
//     the pass then misses it.
//   - One that had moved from where the sweeps looked counts from the next attempt,
//     which sweeps it through a descriptor and checks each time that it is still
//     inside. Up to 256 are held so.
//   - A new one does not count until the next attempt has swept it.
//
// Files that take turns to be large would have to be large at every one of their own
// measurements to pass for files that are large together. If several attempts fail to
// show an overrun, the reading is a lower bound, and the next poll tries again. With a
// project quota, the kernel's count before and after, and a walk between them, must all
// be over.
//
// # Longer tests
//
//	make soak-disk ROUNDS=1000 SEED=1
//	go test ./monitor/internal/disk -run Random -rapid.seed=7 -rapid.checks=1000
//
// The first fails if an overrun is reported late, so it needs a quiet machine. It allows
// 2 s; 5 s if a writer keeps renaming or relinking its space; and for an unpacked tree,
// 2 s and four times what du takes. The second compares other histories with du, on the
// file system that holds TMPDIR.
package disk
