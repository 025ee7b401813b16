package checkpoint

import (
	"bufio"
	"bytes"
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
	frame := &io.LimitedReader{R: in}
	var length [lengthBytes]byte
	// It grows with the bytes that exist, not with those that a length claims.
	var payload bytes.Buffer
	for {
		if _, err := io.ReadFull(in, length[:]); err != nil {
			return offset, nil, unlessEOF(err)
		}
		size := int64(binary.BigEndian.Uint32(length[:]))
		if size > maxFrameBytes {
			return offset, nil, &DamageError{offset, fmt.Errorf("its length, %d bytes, is above the limit of %d", size, maxFrameBytes)}
		}
		frame.N = size
		payload.Reset()
		if _, err := payload.ReadFrom(frame); err != nil || frame.N > 0 {
			return offset, payload.Bytes(), unlessEOF(err)
		}
		if err := each(payload.Bytes()); err != nil {
			return offset, nil, &DamageError{offset, err}
		}
		offset += lengthBytes + size
	}
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
