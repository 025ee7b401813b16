package disk

import (
	"bytes"
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// maxKnownPaths bounds what is remembered of a process's mount namespace.
const maxKnownPaths = 128

// process is one of the task's. It may be in a mount namespace where the tree
// has another path, as it is when the task has an image.
type process struct {
	procfs.Proc
	dir      string
	examined bool
	chroot   string
	roots    map[string]int // the descriptors of the tree's roots by path, or -1; nil in our own namespace
}

// openProcess also takes the id of a thread, which /proc does not list but has.
func openProcess(proc procfs.FS, pid int) (*process, error) {
	p, err := proc.Proc(pid)
	return &process{Proc: p, dir: "/proc/" + strconv.Itoa(pid)}, err
}

// liveThread returns a thread that has not exited, or nil. Once a process's main
// thread has, its descriptors and mappings show only under the others.
func liveThread(proc procfs.FS, pid int) *process {
	threads, _ := proc.AllThreads(pid) // there are none if the process has gone
	for _, thread := range threads {
		if p, err := openProcess(proc, thread.PID); err == nil && !p.exited() {
			return p
		}
	}
	return nil
}

// exited says whether the process has let go of its memory. From then on its
// files in /proc belong to root, though it holds nothing.
func (p *process) exited() bool {
	sizes, err := p.Statm()
	return vanished(err) || err == nil && sizes.Size == 0
}

// locate returns the place in the tree, if any, of a name in the process's namespace.
func (p *process) locate(t *tree, name string) (at location, inside bool) {
	if !p.examined {
		p.examined = true
		ours, err1 := os.Readlink("/proc/self/ns/mnt")
		theirs, err2 := os.Readlink(p.dir + "/ns/mnt")
		if errors.Join(err1, err2) == nil && ours != theirs {
			p.chroot, _ = os.Readlink(p.dir + "/root") // without it nothing is found
			p.roots = map[string]int{}
		}
	}
	name, reachable := beneath(p.chroot, name)
	if !reachable {
		return location{}, false
	}
	if len(p.roots) > maxKnownPaths {
		clear(p.roots)
	}
	for parent := path.Dir(name); parent != "." && parent != "/"; parent = path.Dir(parent) {
		root, known := p.roots[parent]
		if !known {
			root = -1
			info, _ := statAt(unix.AT_FDCWD, p.dir+"/root/"+parent, unix.AT_SYMLINK_NOFOLLOW) // zero is no root
			if i := t.rootIndex(info.fileID); i >= 0 {
				root = t.roots[i].fd
			}
			p.roots[parent] = root
		}
		if root >= 0 {
			return location{root, name[len(parent)+1:]}, true
		}
	}
	return location{}, false
}

// mapping is a line of /proc/PID/maps.
type mapping struct {
	addresses     string // as map_files spells them
	ino           uint64
	path          string
	removed       bool
	writesThrough bool
}

// parseMapping accepts only a file that is deleted, or shared and writable.
// procfs's parser would allocate for each of a JVM's thousands of other lines,
// and joins the spaces in a path.
func parseMapping(line []byte) (mapping, bool) {
	var fields [5][]byte // addresses, permissions, offset, device, inode
	for i := range fields {
		fields[i], line, _ = bytes.Cut(line, []byte(" "))
	}
	name, removed := bytes.CutSuffix(bytes.TrimLeft(line, " "), []byte(deletedSuffix))
	writesThrough := len(fields[1]) == 4 && fields[1][1] == 'w' && fields[1][3] == 's'
	if !removed && !writesThrough || !bytes.HasPrefix(name, []byte("/")) {
		return mapping{}, false
	}
	ino, err := strconv.ParseUint(string(fields[4]), 10, 64)
	start, end, _ := strings.Cut(string(fields[0]), "-")
	return mapping{
		addresses:     strings.TrimLeft(start, "0") + "-" + strings.TrimLeft(end, "0"),
		ino:           ino,
		path:          strings.ReplaceAll(string(name), `\012`, "\n"),
		removed:       removed,
		writesThrough: writesThrough,
	}, err == nil
}
