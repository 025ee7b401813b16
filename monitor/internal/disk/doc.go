// Package disk measures the space that a task's directory takes, and says when
// that is certainly more than the task reserved.
//
// The figure is what du -sx would print, plus files that are deleted but still
// open, minus volumes. A Collector keeps the schedule, and its sampler chooses a
// method. A walker makes passes over the tree, and a confirmation checks an overrun.
// docs/disk.md has what an operator sees of this, and its limits.
//
// # Passes
//
// A walk keeps no record of the tree but a set of inodes, so that it counts no directory
// and no hard link twice. That set, and each list, has a fixed bound, past which the
// figure may be too low but never too high.
//
// A large tree also gets an inotify watch and a summary for each directory. A pass then
// adds up the summaries, and reads only the directories whose watches have fired. Anything
// that summaries cannot settle, such as a change beside a hard link, makes it a walk. Writes
// through mmap raise no event, and are found from /proc/PID/maps or the file's last close.
//
// A project quota is read with quotactl_fd, or without the privilege with statfs.
// That describes the project only while it has an enforced limit, and is clipped
// when the project or the file system is nearly full. The other methods also read
// each process's descriptors and mappings from /proc, unless no process has run
// and the total has not fallen.
//
// # Between samples
//
// A poll reads the processes' CPU clocks, their counts of bytes written, and the file
// system's free space. These signs lead to a sample for one of two reasons:
//
//   - The task may be over its limit: more space has gone, or it has written more, than
//     it had left, or the last sample raised the peak by an eighth of that. That sample is
//     taken whatever it costs. A sign that has misled stops being enough by itself, for as
//     long as the task is under half its limit.
//   - A new peak or the limit may be near. That sample is a look, and is taken only if it
//     is cheap: the budget must already hold twenty times its cost.
//
// A sample that has used up its credit pauses. It borrows instead, and half of the later
// budget repays that, once it has counted more than the limit. It may also borrow up to
// half as much if the task has run and may be over its limit.
//
// # Confirmation
//
// A pass takes time. It can meet a moving file twice, or add up files that never
// existed together, so its total is never enough to stop a task. When that is over the
// limit, and the files that are older than the pass are not, the sampler sweeps all the files that it saw changing, measuring each 4 to 16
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
//   - Only the largest 4,000 or so are swept, and the others do not count. Passes are too
//     far apart to stand in for sweeps: they add up files that take turns.
//
// Files that take turns to be large would have to be large at every one of their own
// measurements to pass for files that are large together. If several attempts fail to
// show an overrun, the reading is a lower bound, and the next poll tries again. A project
// quota's count is confirmed in the same way.
//
// So no reading, and no Peak.Bytes, is over the limit until an overrun has been confirmed.
// Viewers rely on that to tell which tasks went over.
//
// # Longer tests
//
//	make soak-disk ROUNDS=1000 SEED=1 FS=xfs
//	go test ./monitor/internal/disk -run Random -rapid.seed=7 -rapid.checks=1000
//
// The first fails if an overrun is reported late, so it needs a quiet machine. It allows
// 2 s; 5 s if a writer keeps renaming or relinking its space; and for an unpacked tree,
// 2 s and four times what du takes. The second compares other histories with du, on the
// file system that holds TMPDIR.
package disk
