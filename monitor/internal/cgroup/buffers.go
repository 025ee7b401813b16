package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/monitor/internal/keyed"
)

const (
	// recountBytes is how far the kernel's memory moves before descriptors are counted again.
	recountBytes = 2 << 20
	// fileBytes covers a named pipe of the default size, and is generous for any other file.
	fileBytes = 64 << 10
)

// buffers bounds the part of a v1 group's kernel memory that is queued in pipes and
// sockets. Version 1 has one figure for that and for cached inodes, so each open
// descriptor is taken to be as full as it can be.
type buffers struct {
	kernelBytes uint64 // at the last count
	bytes       uint64
}

// bufferBytes is at most kernelBytes. It costs nothing while that figure is steady.
func (g *Group) bufferBytes(kernelBytes uint64) uint64 {
	b := &g.buffers
	if max(kernelBytes, b.kernelBytes)-min(kernelBytes, b.kernelBytes) >= recountBytes {
		b.kernelBytes, b.bytes = kernelBytes, g.bufferCapacity(kernelBytes)
	}
	return min(b.bytes, kernelBytes)
}

// bufferCapacity adds up what the descriptors of the group's other processes can hold.
// It returns enough once it has reached that, or if it cannot tell.
func (g *Group) bufferCapacity(enough uint64) (capacity uint64) {
	pids, err := g.own["memory"].PIDs()
	if err != nil {
		return enough
	}
	// The defaults are for a container that hides these files. The kernel doubles a socket's size.
	pipeBytes, socketBytes := g.sysctl("fs/pipe-max-size", 1<<20), 2*g.sysctl("net/core/wmem_max", 4<<20)
	seen := map[string]bool{}
	for _, pid := range pids {
		if int(pid) == os.Getpid() {
			continue
		}
		dir := fmt.Sprint("/proc/", pid, "/fd/")
		fds, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrPermission) {
			return enough
		}
		for _, fd := range fds {
			target, err := os.Readlink(dir + fd.Name())
			switch {
			case errors.Is(err, fs.ErrPermission):
				return enough
			case err != nil, seen[target]: // it was closed, or is shared
			case strings.HasPrefix(target, "pipe:"):
				capacity += pipeBytes
			case strings.HasPrefix(target, "socket:") && !isTCP(dir+fd.Name()):
				capacity += socketBytes
			default:
				capacity += fileBytes
			}
			if seen[target] = true; capacity >= enough {
				return enough
			}
		}
	}
	return capacity
}

// isTCP is true of a socket whose buffers v1 counts apart, and not against the limit.
func isTCP(path string) bool {
	var name [32]byte
	_, err := unix.Getxattr(path, "system.sockprotoname", name[:])
	return err == nil && string(name[:3]) == "TCP"
}

func (g *Group) sysctl(name string, fallback uint64) uint64 {
	if n, ok := keyed.Uint(g.text("/proc/sys", name)); ok {
		return n
	}
	return fallback
}
