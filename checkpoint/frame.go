package checkpoint

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	lengthBytes = 4
	// maxFrameBytes is far above any real record, and bounds what a damaged
	// length can make a reader hold.
	maxFrameBytes = 16 << 20
)

// DamageError reports a record that cannot be read or does not fit those
// before it. Every record before Offset has been delivered.
type DamageError struct {
	Offset int64
	Err    error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("damaged record at offset %d: %v", e.Offset, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// appendFrame appends payload behind its length: four bytes, big-endian.
func appendFrame(dst, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(payload))), payload...)
}

// readFrames calls each with every whole frame in r, whose first byte is at
// offset in its file. It returns the offset after the last one, and the partial
// payload of a torn frame after that. A payload is valid only during the call.
// An error from each is damage at that frame.
func readFrames(r io.Reader, offset int64, each func(payload []byte) error) (end int64, torn []byte, err error) {
	in := bufio.NewReader(r)
	var length [lengthBytes]byte
	var payload []byte
	for {
		if _, err := io.ReadFull(in, length[:]); err != nil {
			return offset, nil, unlessEOF(err)
		}
		size := int64(binary.BigEndian.Uint32(length[:]))
		if size > maxFrameBytes {
			return offset, nil, &DamageError{offset, fmt.Errorf("its length, %d bytes, is above the limit of %d", size, maxFrameBytes)}
		}
		if payload, err = readPayload(in, payload[:0], int(size)); err != nil {
			return offset, payload, unlessEOF(err)
		}
		if err := each(payload); err != nil {
			return offset, nil, &DamageError{offset, err}
		}
		offset += lengthBytes + size
	}
}

// readPayload fills buffer to size. It grows with the bytes that exist, not with
// those that a length claims. A bytes.Buffer allocates twice as much under the race detector.
func readPayload(r io.Reader, buffer []byte, size int) ([]byte, error) {
	for len(buffer) < size {
		if len(buffer) == cap(buffer) {
			buffer = append(make([]byte, 0, max(512, 2*cap(buffer))), buffer...)
		}
		n, err := io.ReadFull(r, buffer[len(buffer):min(size, cap(buffer))])
		if buffer = buffer[:len(buffer)+n]; err != nil {
			return buffer, err
		}
	}
	return buffer, nil
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
