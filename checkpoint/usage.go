package checkpoint

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"syscall"

	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/usage"
)

// UsageFile holds a task's samples, in a RecordDir: each a usage.Sample behind
// its length in four big-endian bytes. Thinning replaces it with a new file.
const UsageFile = "usage"

// maxSampleBytes bounds what decoding one record can allocate.
const maxSampleBytes = 256 << 10

// minSamples is how many samples the file has room for, however small its limit.
const minSamples = 16

// ReadUsage calls each with every whole sample in r, whose first byte is at
// offset in its file, and returns the offset after the last one. each may keep
// the sample; an error from it ends the reading and is returned. A torn tail is
// not an error, and other damage is a *DamageError.
//
// To follow a file, call again from the offset returned, and start over from
// zero when os.SameFile says that the name leads to a new file.
func ReadUsage(r io.Reader, offset int64, each func(*usage.Sample) error) (end int64, err error) {
	var eachErr error
	end, _, err = readFrames(r, offset, func(payload []byte) error {
		if len(payload) == 0 || len(payload) > maxSampleBytes {
			return fmt.Errorf("a sample has 1 to %d bytes, not %d", maxSampleBytes, len(payload))
		}
		sample := new(usage.Sample)
		if err := sample.Unmarshal(payload); err != nil {
			return err
		}
		eachErr = each(sample)
		return eachErr
	})
	if eachErr != nil {
		return end, eachErr
	}
	return end, err
}

// UsageWriter writes a UsageFile, and keeps it within a limit by thinning. It is
// not safe for concurrent use.
type UsageWriter struct {
	sandbox *dirfd.Dir
	file    *dirfd.KeptFile
	limit   int64
	frame   []byte
}

// NewUsageWriter returns a writer of the UsageFile in recordDir, which is relative to the
// sandbox. The first sample, or Restore, creates the file in place of whatever has its name.
// While the file is being thinned, it takes half as much again as limitBytes. A nil owner is the caller.
func NewUsageWriter(sandbox, recordDir string, limitBytes int64, owner *syscall.Credential) (*UsageWriter, error) {
	dir, err := dirfd.Open(sandbox)
	if err != nil {
		return nil, err
	}
	return &UsageWriter{sandbox: dir, file: dir.WithOwner(owner).Keep(path.Join(recordDir, UsageFile)), limit: limitBytes}, nil
}

// Append adds a sample in one write. After an error, such as a full disk, that
// sample is lost, but the file is sound and later calls may succeed.
func (w *UsageWriter) Append(sample *usage.Sample) error {
	if size := sample.Size(); size > maxSampleBytes {
		return fmt.Errorf("a sample of %d bytes is above the limit of %d", size, maxSampleBytes)
	}
	payload, err := sample.Marshal()
	if err != nil {
		return err
	}
	w.frame = appendFrame(w.frame[:0], payload)
	length := int64(len(w.frame))
	w.limit = max(w.limit, minSamples*length)
	if w.file.Size()+length > w.limit {
		if err := w.file.Replace(w.writeThinned); err != nil {
			return err
		}
	}
	return w.file.Append(w.frame)
}

// Restore puts the file back, whole, if it has been removed or moved.
func (w *UsageWriter) Restore() error { return w.file.Restore() }

// Close closes the file.
func (w *UsageWriter) Close() error { return errors.Join(w.file.Close(), w.sandbox.Close()) }

func (w *UsageWriter) writeThinned(to io.Writer) error {
	out := bufio.NewWriter(to)
	framed := func(sample *usage.Sample) int { return lengthBytes + sample.Size() }
	err := w.Thinned(int(w.limit/2), framed, func(sample *usage.Sample) error {
		payload, err := sample.Marshal()
		if err != nil {
			return err
		}
		_, err = out.Write(appendFrame(out.AvailableBuffer(), payload))
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}
