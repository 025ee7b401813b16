package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/dewar/dewar/proto/thermos"
)

// maxPorts bounds the containers in a record. Thrift allocates a map for
// its claimed size, which takes many times the bytes that back the claim.
const maxPorts = 1 << 16

// AppendRecord appends a framed record to dst. It refuses one that is too large
// for ReadRecords.
func AppendRecord(dst []byte, record *thermos.RunnerCkpt) ([]byte, error) {
	buffer := thrift.NewTMemoryBufferLen(128)
	if err := record.Write(context.Background(), thrift.NewTBinaryProtocolConf(buffer, nil)); err != nil {
		return dst, fmt.Errorf("encode checkpoint record: %w", err)
	}
	if buffer.Len() > maxFrameBytes {
		return dst, fmt.Errorf("a checkpoint record of %d bytes is above the limit of %d", buffer.Len(), maxFrameBytes)
	}
	if h := record.RunnerHeader; h != nil && len(h.Ports) > maxPorts {
		return dst, fmt.Errorf("%d ports are above the limit of %d", len(h.Ports), maxPorts)
	}
	return appendFrame(dst, buffer.Bytes()), nil
}

// ReadRecords calls each with every record in r, whose first byte is at offset
// in its file, and returns the offset after the last one. A torn tail, which a
// writer leaves when it is interrupted or still busy, is not an error. Anything
// else that is wrong, and any error from each, is a *DamageError.
func ReadRecords(r io.Reader, offset int64, each func(*thermos.RunnerCkpt) error) (end int64, err error) {
	end, torn, err := readFrames(r, offset, func(payload []byte) error {
		record, unread, err := decodeRecord(payload)
		if err != nil {
			return err
		}
		if unread > 0 {
			return fmt.Errorf("its length is %d bytes more than its content", unread)
		}
		return each(record)
	})
	// A damaged length can point past the end of the file. Unlike a torn
	// record, the one behind it is then whole.
	if err == nil && len(torn) > 0 {
		if _, _, tornErr := decodeRecord(torn); tornErr == nil {
			return end, &DamageError{end, errors.New("its length points past the end of the file")}
		}
	}
	return end, err
}

func decodeRecord(payload []byte) (record *thermos.RunnerCkpt, unread int, err error) {
	buffer := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(payload)}
	// No string or map within can be longer than the payload. (Zero would
	// mean the library's default.)
	limit := &thrift.TConfiguration{MaxMessageSize: int32(len(payload)) + 1, MaxContainerSize: maxPorts}
	record = &thermos.RunnerCkpt{}
	if err := record.Read(context.Background(), thrift.NewTBinaryProtocolConf(buffer, limit)); err != nil {
		return nil, 0, fmt.Errorf("not a Thrift RunnerCkpt: %w", err)
	}
	return record, buffer.Len(), nil
}
