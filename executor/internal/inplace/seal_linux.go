package inplace

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// SealedCopy returns a copy of a program in memory, which cannot be changed. An image whose
// entrypoint is /proc/self/exe could otherwise overwrite the program that started it.
func SealedCopy(path string) (*os.File, error) {
	program, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	fd, err := unix.MemfdCreate(containerizer, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	sealed := os.NewFile(uintptr(fd), containerizer)
	_, copyErr := io.Copy(sealed, program)
	_, sealErr := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_WRITE|unix.F_SEAL_SEAL)
	if err := errors.Join(copyErr, sealErr); err != nil {
		sealed.Close()
		return nil, err
	}
	return sealed, nil
}
