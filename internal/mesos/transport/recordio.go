package transport

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/gogo/protobuf/proto"
)

// BufferBytes is the size of a Reader's buffer. Most calls and events fit in it.
const BufferBytes = 1024

// A Reader reads RecordIO: each record is a decimal length, a newline, and that
// many bytes. It allocates only as those bytes arrive.
type Reader struct {
	stream   *bufio.Reader
	maxBytes int64
}

// NewReader reads records of up to maxBytes.
func NewReader(stream io.Reader, maxBytes int64) *Reader {
	return &Reader{bufio.NewReaderSize(stream, BufferBytes), maxBytes}
}

// A RecordError is a record whose header is invalid, or that is too large.
type RecordError struct {
	Header string
	// Skipped is the size of a record that was too large. If it is 0, the start
	// of the next record cannot be found.
	Skipped int64
}

func (e *RecordError) Error() string { return fmt.Sprintf("unusable RecordIO header %.24q", e.Header) }

// Next returns the next record. Of one that is too large it returns the first
// 4 KiB and a RecordError, and skips the rest.
func (r *Reader) Next() ([]byte, error) {
	line, err := r.stream.ReadSlice('\n')
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	header := string(line)
	size, badHeader := strconv.ParseUint(header[:len(header)-1], 10, 63)
	if err != nil || badHeader != nil {
		return nil, &RecordError{Header: header}
	}
	rest := &io.LimitedReader{R: r.stream, N: int64(size)}
	keep, tooLarge := rest.N, error(nil)
	if rest.N > r.maxBytes {
		keep, tooLarge = 4<<10, &RecordError{header, rest.N}
	}
	record, err := io.ReadAll(io.LimitReader(rest, keep))
	if err == nil && tooLarge != nil {
		_, err = io.Copy(io.Discard, rest)
	}
	if err != nil {
		return nil, err
	} else if rest.N > 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return record, tooLarge
}

// WriteRecord writes one RecordIO record.
func WriteRecord(w io.Writer, record []byte) error {
	if _, err := fmt.Fprintf(w, "%d\n", len(record)); err != nil {
		return err
	}
	_, err := w.Write(record)
	return err
}

// Unmarshal decodes a protobuf message from an untrusted source.
func Unmarshal(data []byte, message proto.Unmarshaler) (err error) {
	defer func() {
		// The generated decoder trusts the lengths of fields that it skips.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged message: %v", cause)
		}
	}()
	return message.Unmarshal(data)
}
