// Package mountinfo lists the calling process's mounts.
package mountinfo

import (
	"strings"

	"github.com/prometheus/procfs"
)

// Read returns the mounts in PROC/self/mountinfo, in its order. Unlike procfs it
// undoes the kernel's escapes in Root and MountPoint, so that they are paths.
func Read(proc string) ([]*procfs.MountInfo, error) {
	fs, err := procfs.NewFS(proc)
	if err != nil {
		return nil, err
	}
	mounts, err := fs.GetMounts()
	if err != nil {
		return nil, err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for _, mount := range mounts {
		mount.Root, mount.MountPoint = unescape.Replace(mount.Root), unescape.Replace(mount.MountPoint)
	}
	return mounts, nil
}
